# A failed remap goes straight to the site's command, once, and the node stays out.
# The simulator plays this too.
healthy_node
printf '#!/bin/sh\ncat >>/run/board/tickets\n' >/usr/local/bin/open-ticket && chmod +x /usr/local/bin/open-ticket
configure 'recovery.allow = ["start-unit", "gpu-reset", "fabric-reset", "reboot", "site-command"]' \
	'recovery.permit = ["/bin/true"]' 'recovery.site_command = ["/usr/local/bin/open-ticket"]'
start_job
board set gpu0.remap-failed 1
eventually field_is .recovery.handed_over true
prints 'was handed over' fabricwarden status
eventually prints 'fabricwarden_recovery_handed_over 1' metrics
same "$(jq -r '"\(.host) \(.findings[].code) \(.jobs[].unit) \(.devices[0].serial)"' /run/board/tickets)" \
	'gpu-node GPU_MEMORY_FAILED job.service 1650000000000'
prints kernel.log tar -tzf "$(jq -r .evidence /run/board/tickets)"

systemctl kill -s KILL fabricwarden
eventually node_is unhealthy GPU_MEMORY_FAILED
after_polls 2
state_is failed
same "$(wc -l </run/board/tickets)" 1
did ''
systemctl is-active -q job
