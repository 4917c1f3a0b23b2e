# A job blocks the repair and is left alive. When it ends, NVIDIA's sequence runs in order.
healthy_node
cat >/usr/local/bin/hook <<'END'
#!/bin/sh
jq -r '.transition.to + " " + .status.verdict' >>/run/board/hooks
END
chmod +x /usr/local/bin/hook
configure 'interval = "1h"' 'recovery.allow = ["start-unit", "fabric-reset"]' 'recovery.after_reset = ["/usr/bin/board", "note", "after reset"]' \
	'[hooks]' 'timeout = "5s"' 'on_degraded = [["/bin/sleep", "600"], ["/bin/false"], ["/usr/local/bin/hook"]]' \
	'on_recovering = [["/usr/local/bin/hook"]]' 'on_healthy = [["/usr/local/bin/hook"]]'
fabricwarden repair --dry-run --strategy fabric-reset
start_job
prints 'in job.service' fabricwarden repair --dry-run --strategy fabric-reset
did ''

kill_fm
eventually prints "gpu0 is in use by pid $(systemctl show -P MainPID job) (sleep)" json .recovery.blocked
eventually prints 'fabricwarden_recovery_blocked{guard="holders"} 1' metrics
systemctl is-active -q job
field_is .recovery.attempts 0
forget_actions

systemctl stop job
eventually state_is healthy
node_is healthy
did 'persistenced stop,nvidia-smi -pm 0,nvidia-smi -r,fm start,persistenced start,nvidia-smi -pm 1,after reset'
count_is 1 FABRICWARDEN_OUTCOME=refused
count_is 1 FABRICWARDEN_OUTCOME=succeeded FABRICWARDEN_TRIGGER=FABRIC_MANAGER_NOT_RUNNING
eventually prints 'fabricwarden_recovery_attempts_total{outcome="succeeded",strategy="fabric-reset"} 1' metrics
eventually grep -q '^healthy' /run/board/hooks
same "$(cut -d' ' -f1 /run/board/hooks | paste -sd,)" degraded,recovering,healthy
ls /var/lib/fabricwarden/evidence/before-reset-*.tar.gz
