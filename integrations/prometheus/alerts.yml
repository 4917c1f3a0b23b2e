groups:
  - name: fabricwarden
    rules:
      - alert: FabricwardenUnhealthy
        expr: >-
          fabricwarden_finding{severity="fatal"} == 1
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot run multi-GPU jobs: {{ $labels.code }} on {{ $labels.entity }}"
          next_step: "Drain the node, then run `fabricwarden status` on it. `fabricwarden explain {{ $labels.code }}` has the commands."
      - alert: FabricwardenWarning
        expr: >-
          fabricwarden_finding{severity="warning"} == 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has had {{ $labels.code }} on {{ $labels.entity }} for an hour"
          next_step: "Run `fabricwarden explain {{ $labels.code }}`."
      - alert: FabricwardenBlind
        expr: >-
          fabricwarden_verdict{verdict="unknown"} == 1 unless on (instance) fabricwarden_paused == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "fabricwarden cannot see the fabric of {{ $labels.instance }}"
          next_step: "Run `fabricwarden status`, which says what each check is missing."
      - alert: FabricwardenRecoveryFailed
        expr: >-
          fabricwarden_recovery_state{state="failed"} == 1
        labels:
          severity: critical
        annotations:
          summary: "fabricwarden has given up repairing {{ $labels.instance }}"
          next_step: "Read `fabricwarden history`, repair or reboot the node, then run `fabricwarden clear`."
      - alert: FabricwardenTextfileStale
        expr: >-
          time() - node_textfile_mtime_seconds{file=~"(.*/)?fabricwarden\\.prom"} > 300
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The verdict of {{ $labels.instance }} is no longer updated"
          next_step: "Run `systemctl status fabricwarden`, and check the disk."
      - alert: FabricwardenTextfileMissing
        expr: >-
          (max by (instance) (last_over_time(fabricwarden_build_info[1d])) unless on (instance) fabricwarden_build_info) and on (instance) up == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} no longer serves fabricwarden's metrics"
          next_step: "Run `fabricwarden status`, which says if the textfile cannot be written."
      - alert: FabricwardenPauseForgotten
        expr: >-
          fabricwarden_paused == 1
        for: 3h
        labels:
          severity: warning
        annotations:
          summary: "fabricwarden has been paused on {{ $labels.instance }} for 3 hours"
          next_step: "If the work is over, run `fabricwarden resume`."
      - alert: FabricwardenManyNodesUnhealthy
        expr: >-
          sum(fabricwarden_verdict{verdict="unhealthy"}) >= 3 and avg(fabricwarden_verdict{verdict="unhealthy"}) >= 0.1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value }} GPU nodes are unhealthy at once"
          next_step: "Look for what they share before touching any: a package upgrade, a configuration change or a false alarm."
