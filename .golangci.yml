version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - forbidigo
    - gocritic
    - gosec
    - intrange
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    forbidigo:
      forbid:
        - {pattern: ^synctest\.Test$, msg: "use fakeclock.Test, which the race detector survives"}
    gosec:
      excludes:
        - G104 # errcheck's job
        - G304 # Reading the files that the user names is the product's job.
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling # closing, and printing
    rules:
      # Tests start programs, seed their randomness and speak binary protocols on purpose.
      - path: (_test\.go|internal/testkit/)
        linters: [gosec]

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
