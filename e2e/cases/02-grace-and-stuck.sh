# A GPU left In Progress is pending in grace, and a finding only after stuck_threshold.
# The simulator plays this too.
fresh_board
short_timers
echo 'boot_grace = "1h"' >/etc/fabricwarden/conf.d/20-grace.toml
board set gpu3.fabric 2
start_agent
eventually node_is pending
after_polls 4
node_is pending
field_is .in_grace true

began=$SECONDS
configure 'boot_grace = "1s"'
eventually node_is unhealthy FM_REGISTRATION_STUCK
[ $((SECONDS - began)) -ge 8 ]
field_is '.findings[0] | .entity + " " + .device.pci' 'gpu3 0000:61:00.0'
