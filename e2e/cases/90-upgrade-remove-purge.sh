# An upgrade from the last release, and a downgrade to it, keep the findings and the settings and repeat nothing.
# Removal leaves nothing green, and a purge nothing at all.
dpkg -P fabricwarden >/dev/null 2>&1
fresh_board
short_timers
dpkg -i /root/released.deb >/dev/null
fabricwarden wait --timeout 90s
echo 'min_confidence = 0.7' >>/etc/fabricwarden/config.toml
kernel_says 'NVRM: Xid (PCI:0000:61:00): 119, Timeout waiting for RPC from GSP!'
kill_fm
findings='[.findings[].code] | sort | join(" ")'
eventually field_is "$findings" 'FABRIC_MANAGER_NOT_RUNNING GPU_RESET_REQUIRED'
eventually count_is 2 FABRICWARDEN_EVENT=finding_raised

for package in $DEB /root/released.deb $DEB; do
	before=$(systemctl show -P MainPID fabricwarden)
	dpkg -i --force-confold "$package" >/dev/null 2>&1
	[ "$(systemctl show -P MainPID fabricwarden)" != "$before" ]
	prints "$(dpkg-deb -f "$package" Version)" fabricwarden version
	prints 'min_confidence = 0.7' fabricwarden config show
	field_is "$findings" 'FABRIC_MANAGER_NOT_RUNNING GPU_RESET_REQUIRED'
	after_polls 2
	field_is .verdict unhealthy
	count_is 2 FABRICWARDEN_EVENT=finding_raised
	count_is 0 FABRICWARDEN_EVENT=finding_cleared
done
fabricwarden repair
eventually node_is healthy

dpkg -r fabricwarden >/dev/null
not prints fabricwarden_ metrics >/dev/null
not pgrep -f '^fabricwarden'
[ -e /var/lib/fabricwarden/state.json ]
dpkg -P fabricwarden >/dev/null 2>&1
same "$(find /etc /var/lib /run /usr/share -xdev -name '*fabricwarden*' -not -path '/run/systemd/*' -not -path '/etc/slurm/*')" ''
