version: "2"
run:
  build-tags: [e2e, gpu]
linters:
  default: standard
  enable:
    - bidichk
    - containedctx
    - copyloopvar
    - depguard
    - errorlint
    - exhaustive
    - forbidigo
    - gochecknoinits
    - gocognit
    - intrange
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
    - wastedassign
  settings:
    depguard:
      rules:
        plugins-only-observe:
          files: ["**/plugins/**", "**/check/*.go", "**/internal/host/**", "!$test"]
          deny:
            - {pkg: github.com/fabricwarden/fabricwarden/agent, desc: plugins and the host know nothing of the agent}
        the-agent-knows-no-plugin:
          files: ["**/agent/**", "!$test"]
          deny:
            - {pkg: github.com/fabricwarden/fabricwarden/plugins, desc: plugins describe themselves as data}
        pure:
          files: ["**/agent/health/**", "**/agent/recovery/**", "**/internal/probe/chain/**", "!$test"]
          deny:
            - {pkg: os, desc: this package does no I/O}
            - {pkg: context, desc: this package never waits}
            - {pkg: github.com/fabricwarden/fabricwarden/internal/host, desc: this package does no I/O}
    errcheck:
      exclude-functions: [os.Remove, os.RemoveAll]
    exhaustive:
      default-signifies-exhaustive: true
    forbidigo:
      forbid:
        - {pattern: '^fmt\.Print', msg: write to the command's own output}
    gocognit:
      min-complexity: 25
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
    rules:
      - {path: e2e/bench/, linters: [forbidigo]}
      # These methods are documented on the interfaces that they implement.
      - {linters: [revive], text: 'exported method \w+\.(Write|Up|Down|Woken|Looked) '}
formatters:
  enable: [gofmt]
