healthy_node
# The simulator plays this too.
board set p2p 0
eventually node_is unhealthy P2P_UNAVAILABLE
field_is '.findings[0].entity' node
