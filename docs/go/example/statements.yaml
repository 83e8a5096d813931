# Each line of the files in payments/ and charges/ is like {"account":7,"at":"2026-01-01T09:30:00Z","amount":25}.
parallelism: ${PARALLELISM:-2}
checkpoint: {interval: 100ms}

sources:
  payment_lines: {type: journal, folder: payments, key: account, events: true, follow: "${FOLLOW:-false}"}
  charge_lines: {type: journal, folder: charges, key: account, events: true, follow: "${FOLLOW:-false}"}

operators:
  payments: {type: clock, inputs: [payment_lines], max_delay: 10m}
  charges: {type: clock, inputs: [charge_lines], max_delay: 10m}
  statements: {type: statement, inputs: [payments, charges], period: 1h}

sinks:
  archive: {type: file, inputs: [statements], path: statements.jsonl, format: value}
