healthy_node
configure 'recovery.allow = ["start-unit", "fabric-reset"]'
systemctl stop $FM
systemctl stop nvidia-persistenced
eventually node_is unhealthy FABRIC_MANAGER_NOT_RUNNING GPU_SERVICE_NOT_RUNNING
after_polls 2
did 'fm stop,persistenced stop'
