healthy_node
# The simulator plays this too.
for _ in 1 2 3; do systemctl restart $FM; done
same "$(systemctl show -P NRestarts $FM)" 0
eventually node_is unhealthy FABRIC_MANAGER_FLAPPING
