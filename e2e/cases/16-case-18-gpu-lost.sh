fresh_board
# The simulator plays this too.
short_timers
kernel_says "NVRM: Xid (PCI:0000:91:00): 79, pid='<unknown>', name=<unknown>, GPU has fallen off the bus."
kernel_says 'nvidia-nvswitch1: SXid (PCI:0000:06:00.0): 20034, Fatal, Link 48 LTSSM Fault Up'
kernel_says 'nvidia-nvswitch1: SXid (PCI:0000:06:00.0): 20034, Severity 1 Engine instance 60 Sub-engine instance 00'
board set gpu4.error 15
start_agent
eventually node_is unhealthy GPU_LOST
field_is '.findings[0] | .entity + " " + .symptoms[0].code' 'gpu4 NVSWITCH_FATAL_ERROR'
board set gpu6.status 23
eventually node_is unhealthy GPU_LOST FM_FABRIC_ERROR
count_is 2 FABRICWARDEN_EVENT=finding_raised

configure 'hooks.on_failed = [["/bin/true", "--token=hunter2"]]'
ticket=$(fabricwarden report -o "$(mktemp -u)")
prints 'unhealthy: GPU_LOST' fabricwarden diagnose "$ticket"
eventually compgen -G '/var/lib/fabricwarden/evidence/finding-*.tar.gz'
tar -xzOf "$ticket" >/tmp/report
grep -q 'fallen off the bus' /tmp/report
grep -q 1650000000006 /tmp/report
not grep hunter2 /tmp/report
