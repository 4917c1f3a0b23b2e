# Whatever happens to our processes, the finding is neither lost nor repeated, and nothing is left over.
healthy_node
override fabricwarden '[Service]' 'WatchdogSec=15s'
systemctl restart fabricwarden
eventually node_is healthy
kill_fm
seeing() { field_is '[.verdict, .findings[].code, .checks[].reason // empty] | join(" ")' 'unhealthy FABRIC_MANAGER_NOT_RUNNING'; }
eventually seeing
for signal in KILL STOP; do
	for name in fw-checks fabricwarden; do
		victim=$(pgrep -ox $name)
		kill -$signal "$victim"
		eventually not kill -0 "$victim"
		eventually seeing
	done
done
board set hang 1
eventually pgrep -x fw-reader
kill -KILL "$(pgrep -ox fw-reader)"
eventually prints 'the NVML reader failed' json '.checks[].reason'
board unset hang
eventually seeing
count_is 1 FABRICWARDEN_EVENT=finding_raised
count_is 0 FABRICWARDEN_EVENT=finding_cleared
count_is 0 FABRICWARDEN_FROM=unhealthy
same "$(pgrep -cf '^fabricwarden plugin')" 1
same "$(find /run/fabricwarden/plugins -type s | wc -l)" 1
same "$(find $TEXTFILE?* /var/lib/fabricwarden/.state.json* 2>/dev/null)" ''
