# Keeps tables of SynxDB, Greenplum or PostgreSQL in step with a topic of Debezium events.
# Each event names its table. One that is missing is created from its first row.
sources:
  topic:
    type: kafka
    brokers: ["${KAFKA_BROKER:-127.0.0.1:9092}"]
    topics: [changes]
operators:
  changes: {type: convert, inputs: [topic], from: debezium}
sinks:
  warehouse:
    type: synxdb
    inputs: [changes]
    url: ${SYNXDB_URL:-postgres://postgres@127.0.0.1:5432/postgres}
    ddl: {create_tables: true}
    reject_limit: 100
  rejected: {type: file, inputs: [changes.errors, warehouse.errors], path: kafka-to-synxdb.rejected.jsonl}
