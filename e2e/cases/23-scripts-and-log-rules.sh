# Debian's own Nagios plugins, a script in NHC's style and a rule for the kernel's log, with every output.
healthy_node
plugins=/usr/lib/nagios/plugins
printf '#!/bin/sh\njq -r ".transition | .event + \\" \\" + .finding.code" >>/run/board/hooked\n' >/usr/local/bin/hook
printf '#!/bin/sh\ntouch /home/probe && [ "$(cat /proc/self/oom_score_adj)" = 0 ] && [ ! -e /run/board/fail ] && exit\necho "ERROR:  nhc:  Health check failed" >&2\nexit 1\n' >/usr/local/bin/nhc
printf '#!/bin/sh\ntrap "" TERM\nsleep 1234 &\nwait\n' >/usr/local/bin/hangs
chmod +x /usr/local/bin/{hook,nhc,hangs}
touch /run/board/stamp
settings=('hooks.on_finding = [["/usr/local/bin/hook"]]'
	"scripts.disk.command = ['$plugins/check_disk', '-w', '1%', '-c', '1%', '-p', '/']"
	"scripts.stamp = {command = ['$plugins/check_procs', '-c', '0:0', '-C', 'sleep', '-a', '4321'], interval = '2s'}"
	"scripts.nhc = {command = ['/usr/local/bin/nhc'], exit_codes = 'simple', interval = '2s'}"
	"log_rules.lustre.pattern = '^LustreError: .* evicted'")
configure "${settings[@]}"
eventually field_is '.checks[] | select(.name == "site") | .verdict' healthy
eventually node_is healthy

systemd-run -q --unit job sleep 4321
eventually node_is unhealthy SITE_SCRIPT
field_is '.findings[0].message' "PROCS CRITICAL: 1 process with command name 'sleep', args '4321'"
eventually prints 'fabricwarden_finding{check="site",code="SITE_SCRIPT",entity="stamp",remedy="operator",severity="fatal"} 1' metrics
count_is 1 FABRICWARDEN_CODE=SITE_SCRIPT FABRICWARDEN_ENTITY=stamp
eventually prints 'finding_raised SITE_SCRIPT' cat /run/board/hooked
systemctl stop job
touch /run/board/fail
eventually field_is '[.findings[].message] | join(",")' 'ERROR:  nhc:  Health check failed'
rm /run/board/fail
eventually node_is healthy

kernel_says 'LustreError: 167-0: scratch-OST0003: This client was evicted'
eventually node_is warning SITE_LOG_RULE
fabricwarden clear SITE_LOG_RULE
node_is healthy

configure "${settings[@]}" "scripts.hangs = {command = ['/usr/local/bin/hangs'], timeout = '3s'}"
eventually node_is warning SITE_SCRIPT_BROKEN
not pgrep -f 'sleep 1234'
