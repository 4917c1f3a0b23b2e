# A Fabric Manager that fails every time ends in failed, which outlasts a reboot. The shutdown raises nothing (case 49).
healthy_node
configure 'recovery.allow = ["fabric-reset"]' 'recovery.max_attempts = 2'
echo 'unexpected error' >/etc/board/fm-fails
kill_fm
PATIENCE=180 eventually state_is failed
same "$(grep -c 'nvidia-smi -r' /run/board/actions)" 2
rm /etc/board/fm-fails
systemctl start $FM
eventually node_is unhealthy
# The agent is made to outlive Fabric Manager by more than `settle`.
override fabricwarden '[Unit]' "Before=$FM.service" '[Service]' 'ExecStop=/bin/sleep 7'
reboot
eventually field_is '[.checks[].verdict] | unique | join(" ")' 'healthy not_applicable'
node_is unhealthy
state_is failed
count_is 1 FABRICWARDEN_EVENT=finding_raised FABRICWARDEN_SEVERITY=fatal FABRICWARDEN_CHECK=fabricmanager
not grep nvidia-smi /run/board/actions
fabricwarden clear
eventually node_is healthy
