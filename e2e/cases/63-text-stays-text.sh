# Control characters and invalid UTF-8 in a process's name and in both logs reach no terminal, journal field or label.
healthy_node
configure 'recovery.allow = ["fabric-reset"]'
hostile=$'a\e[2J\xff\n")\a'
cp /bin/sleep "/tmp/$hostile"
"/tmp/$hostile" 600 </dev/nvidia0 >/dev/null 2>&1 &
trap 'kill $!' EXIT
kernel_says $'NVRM: Xid (PCI:0000:61:00): 119, kernel \e[31m\xff"\\'
eventually prints '(a?[2J? ")?)' json .recovery.blocked
prints 'kernel \x1b[31m\xff"' fabricwarden status # the kernel escapes these itself
fm_logs $'[ERROR] All GPUs in the partition need to be reset to recover \e]0;title\a\xff\r'
eventually prints 'recover ?]0;title??' entries -o export

is_plain() { same "$("$@" 2>&1 | tr -d '\n -~' | od -An -c)" ''; }
is_plain fabricwarden status
is_plain fabricwarden history
is_plain fabricwarden repair --dry-run
is_plain systemctl show -P StatusText fabricwarden
is_plain entries -o export --output-fields=MESSAGE,FABRICWARDEN_EVIDENCE,FABRICWARDEN_ENTITY
is_plain cat $TEXTFILE
eventually prints 'fabricwarden_recovery_blocked{guard="holders"} 1' metrics
prints 'node_textfile_scrape_error 0' metrics
systemctl stop fabricwarden
