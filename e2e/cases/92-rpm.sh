# Real rpm installs, upgrades and removes the package, and waits for a repair. The userland is Debian's.
dpkg -P fabricwarden >/dev/null 2>&1
RPM=/root/fabricwarden.rpm
rpm() { command rpm --dbpath /var/lib/rpm "$@"; }
prints 'glibc >= 2.34' rpm -qpR $RPM
fresh_board
short_timers
rpm -i --nodeps $RPM
systemctl is-enabled -q fabricwarden
fabricwarden wait --timeout 90s
grep -q 'Apache License' /usr/share/licenses/fabricwarden/third-party-licenses.txt

# Fabric Manager starts slowly, so that rpm comes while the repair is under way.
echo 'settle = "7s"' >>/etc/fabricwarden/config.toml
configure 'recovery.allow = ["fabric-reset"]'
override $FM '[Service]' 'ExecStartPre=/bin/sleep 15'
kill_fm
eventually prints activating systemctl is-active $FM
before=$(systemctl show -P MainPID fabricwarden)
prints 'Waiting for fabricwarden to finish a repair' rpm -U --nodeps --replacepkgs $RPM
[ "$(systemctl show -P MainPID fabricwarden)" != "$before" ]
grep -q '^settle = "7s"' /etc/fabricwarden/config.toml
systemctl is-enabled -q fabricwarden
eventually node_is healthy

rpm -e fabricwarden 2>/dev/null
not prints fabricwarden_ metrics >/dev/null
not pgrep -f '^fabricwarden'
[ ! -L /etc/systemd/system/multi-user.target.wants/fabricwarden.service ]
[ -e /var/lib/fabricwarden/state.json ]
rm -r /etc/fabricwarden /var/lib/fabricwarden
