healthy_node
configure 'recovery.allow = ["start-unit", "fabric-reset"]'
systemctl stop $FM
systemctl stop nvidia-persistenced
eventually node_is unhealthy FABRIC_MANAGER_NOT_RUNNING GPU_SERVICE_NOT_RUNNING
after_polls 2
did 'fm stop,persistenced stop'

# A daemon that dies badly as it is stopped leaves its unit failed, and was still stopped on purpose.
override nvidia-persistenced '[Service]' 'KillSignal=SIGUSR1'
systemctl start nvidia-persistenced
eventually node_is unhealthy FABRIC_MANAGER_NOT_RUNNING
forget_actions
systemctl stop nvidia-persistenced
systemctl is-failed -q nvidia-persistenced
eventually node_is unhealthy FABRIC_MANAGER_NOT_RUNNING GPU_SERVICE_NOT_RUNNING
after_polls 2
did 'persistenced stop'
