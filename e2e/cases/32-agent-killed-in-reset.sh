# The reset outlives the agent, and the next agent finishes the repair. An upgrade waits for it.
healthy_node
configure 'recovery.allow = ["fabric-reset"]'
board set smi-hangs 1
kill_fm
eventually grep -q 'nvidia-smi -r' /run/board/actions
agent=$(systemctl show -P MainPID fabricwarden)
kill -9 "$agent"
eventually not prints "MainPID=$agent" systemctl show -p MainPID fabricwarden
eventually state_is recovering
dpkg -i $DEB >/tmp/upgrade 2>&1 &
eventually grep -q 'Waiting for fabricwarden to finish a repair' /tmp/upgrade
board unset smi-hangs
wait $!
eventually node_is healthy
did 'persistenced stop,nvidia-smi -pm 0,nvidia-smi -r,fm start,persistenced start,nvidia-smi -pm 1'
count_is 1 FABRICWARDEN_OUTCOME=started
count_is 1 FABRICWARDEN_OUTCOME=succeeded
