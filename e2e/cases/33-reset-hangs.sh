healthy_node
configure 'recovery.allow = ["fabric-reset"]' 'recovery.reset_timeout = "5s"'
board set smi-hangs 1
kill_fm
eventually state_is failed
after_polls 3
not fabricwarden repair
did 'persistenced stop,nvidia-smi -pm 0,nvidia-smi -r'
board unset smi-hangs
eventually did 'persistenced stop,nvidia-smi -pm 0,nvidia-smi -r,persistenced start,nvidia-smi -pm 1'
state_is failed
