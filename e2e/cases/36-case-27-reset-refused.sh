healthy_node
# The simulator plays this too.
board set smi-refuses 1
prints 'In use by another client' fabricwarden repair --strategy fabric-reset
did 'persistenced stop,fm stop,nvidia-smi -pm 0,nvidia-smi -r,fm start,persistenced start,nvidia-smi -pm 1'
eventually node_is unhealthy FABRIC_STATE_STALE REPAIR_UNPROVED
board unset smi-refuses
prints 'no bytes were copied' fabricwarden repair
node_is healthy
