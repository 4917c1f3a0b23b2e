# With the poll an hour away, the log is followed through a rotation and a truncation.
# The simulator plays this too.
healthy_node
configure 'interval = "1h"'
mv /var/log/fabricmanager.log /var/log/fabricmanager.log.1
fm_logs $'[ERROR] [tid 7] failed to find the GPU handle 5 in the multicast team request setup 9. \e[2J\xff'
eventually node_is unhealthy FABRIC_STATE_STALE
prints 'setup 9. ?[2J?' fabricwarden status
fabricwarden clear
node_is healthy
: >/var/log/fabricmanager.log
fm_logs '[ERROR] All GPUs in the partition need to be reset to recover'
eventually node_is unhealthy FABRIC_STATE_STALE
