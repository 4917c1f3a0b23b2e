healthy_node
# The simulator plays this too.
configure 'recovery.allow = ["start-unit", "fabric-reset"]'
fabricwarden pause --reason upgrade -- bash -c "
	systemctl stop $FM nvidia-persistenced
	board unload-driver
	prints '[paused]' fabricwarden check
	board install-fm 590.44.01
	board load-driver 590.44.01
	systemctl start nvidia-persistenced $FM"
eventually node_is healthy
count_is 0 FABRICWARDEN_EVENT=finding_raised
exits 7 fabricwarden pause -- sh -c 'exit 7'

# Without a pause it is reported, and still nothing is done.
eventually node_is healthy
systemctl stop $FM nvidia-persistenced
board unload-driver
forget_actions
eventually node_is unhealthy DRIVER_NOT_LOADED
did ''
[ ! -e /run/board/module-was-loaded ]
board load-driver 590.44.01
systemctl start nvidia-persistenced $FM
eventually node_is healthy
