# Publishes MongoDB's changes as Debezium events, exactly once, one topic per collection.
# "make up SERVERS='mongodb kafka'" starts both at these default addresses.
sources:
  shop:
    type: mongodb
    uri: ${MONGODB_URI:-mongodb://127.0.0.1:27017}
    include: [shop.*]
operators:
  events: {type: convert, inputs: [shop], to: debezium}
sinks:
  topics:
    type: kafka
    inputs: [events]
    brokers: ["${KAFKA_BROKER:-127.0.0.1:9092}"]
    topic: "cdc.{{db}}.{{table}}"
    delivery: exactly_once
  rejected: {type: file, inputs: [events.errors, topics.errors], path: oplog-to-kafka.rejected.jsonl}
