# For NVSentinel's Helm values. Its default rules match only its own agents, so `remediate` does nothing without this.
# Helm replaces a list whole: add the entry to the ruleSets that you have.
fault-quarantine:
  ruleSets:
    - version: "1"
      name: fabricwarden fatal findings
      match:
        all:
          - kind: HealthEvent
            expression: "event.agent == 'fabricwarden' && event.isFatal == true"
      cordon:
        shouldCordon: true
