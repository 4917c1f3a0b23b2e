healthy_node
# The simulator plays this too.
configure 'recovery.allow = ["start-unit", "fabric-reset"]'
board install-fm 550.120
not systemctl restart $FM
eventually node_is unhealthy FABRIC_MANAGER_VERSION_MISMATCH
prints "550.120 don't match with driver version 580.95.05" fabricwarden status
count_is 0 FABRICWARDEN_CODE=FABRIC_MANAGER_NOT_RUNNING
not fabricwarden repair
did 'fm stop,fm start'
