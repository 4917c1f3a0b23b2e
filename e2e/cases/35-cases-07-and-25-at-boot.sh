# Fabric Manager starts too early and nvidia-persistenced not at all. start-unit cures both, after grace.
# The simulator plays this too.
healthy_node
configure 'recovery.allow = ["start-unit", "fabric-reset"]' 'boot_grace = "1h"'
echo 'failed to configure all the available GPUs or NVSwitches' >/etc/board/fm-fails
touch /etc/board/persistenced-loses-race
reboot
eventually prints FABRIC_MANAGER_NOT_RUNNING json '.pending[].code'
eventually node_is pending
rm /etc/board/*
forget_actions
configure 'recovery.allow = ["start-unit", "fabric-reset"]' 'boot_grace = "1s"'
eventually node_is healthy
eventually did 'fm start,persistenced start'
