healthy_node
# The simulator plays this too.
configure 'nvml_timeout = "4s"'
eventually node_is healthy
board set hang 1
eventually node_is unhealthy DRIVER_HUNG
count_is 1 FABRICWARDEN_TO=unknown
after_polls 2
# Unlike a real one, the stand-in's reader dies of its SIGKILL, so for a moment there can be none.
count_readers() { readers=$(pgrep -c fw-reader); }
eventually count_readers
same "$readers" 1
kill_fm
PATIENCE=10 eventually node_is unhealthy DRIVER_HUNG FABRIC_MANAGER_NOT_RUNNING
pause_names_the_reader() { fabricwarden resume && eventually pgrep fw-reader && prints 'is stuck in the driver' fabricwarden pause; }
eventually pause_names_the_reader
timeout 20 systemctl stop fabricwarden
