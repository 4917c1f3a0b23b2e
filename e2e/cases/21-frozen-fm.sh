healthy_node
kill -STOP "$(cat /run/nv-fabricmanager.pid)"
eventually node_is unhealthy FM_UNRESPONSIVE
systemctl is-active -q $FM
kill -CONT "$(cat /run/nv-fabricmanager.pid)"
eventually node_is healthy
