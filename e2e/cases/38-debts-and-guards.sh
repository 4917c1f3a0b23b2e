# What a reset would run into is seen beforehand.
healthy_node
dry_run() { fabricwarden repair --dry-run --strategy fabric-reset; }
mkdir -p /root/dev/nvidia2-bench /sys/module/nvidia_drm/parameters
trap 'rm -rf /sys/module/nvidia_drm' EXIT
systemd-run -q --unit job -p StandardOutput=file:/root/dev/nvidia2-bench/train.log sleep infinity
echo Y >/sys/module/nvidia_drm/parameters/modeset
prints 'the nvidia_drm module is loaded' dry_run
echo N >/sys/module/nvidia_drm/parameters/modeset
prints 'No guard refuses' dry_run

# A client that does not start again is reported, and retried.
configure 'recovery.clients = ["nvidia-persistenced", "prometheus-node-exporter"]'
override prometheus-node-exporter '[Service]' 'Restart=no' 'ExecStartPre=/usr/bin/test ! -e /run/board/no-exporter'
board set no-exporter 1
not fabricwarden repair --strategy fabric-reset
eventually node_is warning SERVICE_NOT_RESTORED
fabricwarden status || true
board unset no-exporter
eventually node_is healthy
systemctl is-active -q prometheus-node-exporter

# A hypervisor's FABRIC_MODE, in a file that only the unit's environment names.
echo FABRIC_MODE=1 >/etc/board/shared.cfg
override $FM '[Service]' 'Environment=FM_CONFIG_FILE=/etc/board/shared.cfg' 'ExecStart=' 'ExecStart=/usr/bin/nv-fabricmanager -c ${FM_CONFIG_FILE}'
kill_fm
eventually prints FABRIC_MANAGER_NOT_RUNNING json '.findings[].code'
prints 'is in FABRIC_MODE 1' dry_run
