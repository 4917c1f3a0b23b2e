healthy_node
# The simulator plays this too.
override $FM '[Service]' 'Type=oneshot' 'RemainAfterExit=yes' 'PIDFile='
systemctl restart $FM
eventually node_is warning FABRIC_MANAGER_RESTARTED
kill_fm
eventually node_is unhealthy FABRIC_MANAGER_NOT_RUNNING
systemctl is-active -q $FM
