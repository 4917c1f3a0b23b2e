# An upgrade and a downgrade under a live finding repeat nothing. Removal leaves nothing green, and a purge nothing at all.
healthy_node
echo 'settle = "7s"' >>/etc/fabricwarden/config.toml
kill_fm
eventually node_is unhealthy FABRIC_MANAGER_NOT_RUNNING
dpkg-deb -R $DEB /tmp/newer
sed -i 's/^Version: .*/Version: 99/' /tmp/newer/DEBIAN/control
dpkg-deb -Znone -b /tmp/newer /tmp/newer.deb >/dev/null
for package in /tmp/newer.deb $DEB; do
	before=$(systemctl show -P MainPID fabricwarden)
	dpkg -i "$package" >/dev/null 2>&1
	[ "$(systemctl show -P MainPID fabricwarden)" != "$before" ]
	grep -q '^settle = "7s"' /etc/fabricwarden/config.toml
	node_is unhealthy FABRIC_MANAGER_NOT_RUNNING
	after_polls 1
	count_is 1 FABRICWARDEN_EVENT=finding_raised
done

dpkg -r fabricwarden >/dev/null
not prints fabricwarden_ metrics >/dev/null
not pgrep -f '^fabricwarden'
[ -e /var/lib/fabricwarden/state.json ]
dpkg -P fabricwarden >/dev/null 2>&1
same "$(find /etc /var/lib /run /usr/share -xdev -name '*fabricwarden*' -not -path '/run/systemd/*' -not -path '/etc/slurm/*')" ''
