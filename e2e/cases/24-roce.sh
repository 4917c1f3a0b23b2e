# A real RoCE port, in software, as the kernel itself shows it in sysfs.
healthy_node
ip link add roce0 type dummy
ip link set roce0 up
modprobe rdma_rxe
rdma link add rxe0 type rxe netdev roce0
trap 'rdma link delete rxe0 2>/dev/null || true; ip link delete roce0' EXIT
configure 'checks.rdma.ports = ["rxe0:1"]' 'recovery.allow = ["gpu-reset", "fabric-reset"]'
eventually prints 'fabricwarden_rdma_ports_active 1' metrics
eventually node_is healthy

ip link set roce0 down
eventually node_is unhealthy RDMA_PORT_DOWN
prints 'rxe0/1 (RoCE) is down' fabricwarden status
ip link set roce0 up
eventually node_is healthy

rdma link delete rxe0
eventually node_is unhealthy RDMA_ADAPTER_MISSING
did ''
