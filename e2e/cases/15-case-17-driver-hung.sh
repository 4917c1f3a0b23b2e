healthy_node
configure 'nvml_timeout = "4s"'
eventually node_is healthy
board set hang 1
eventually node_is unhealthy DRIVER_HUNG
count_is 1 FABRICWARDEN_TO=unknown
after_polls 2
same "$(pgrep -c fw-reader)" 1
kill_fm
PATIENCE=10 eventually node_is unhealthy DRIVER_HUNG FABRIC_MANAGER_NOT_RUNNING
prints 'is stuck in the driver' fabricwarden pause
timeout 20 systemctl stop fabricwarden
