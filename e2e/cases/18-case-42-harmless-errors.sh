healthy_node
# The simulator plays this too.
kernel_says 'nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 22013, Non-fatal, Link 57 Minion Link DLREQ interrupt'
kernel_says 'NVRM: Xid (PCI:0000:1b:00): 145, RLW_RXPIPE Nonfatal XC0 i0 Link 13 (0x04080006)'
kernel_says 'NVRM: Xid (PCI:0000:3a:00): 31, pid=4242, name=python, Ch 00000008, MMU Fault'
eventually prints 'fabricwarden_xids_total{xid="31"} 1' metrics
eventually prints 'fabricwarden_sxids_total{sxid="22013"} 1' metrics
node_is healthy
count_is 0
