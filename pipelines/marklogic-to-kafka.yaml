# Publishes each new row of a MarkLogic view as a JSON message, exactly once.
# "make up SERVERS='marklogic kafka'" starts Kafka and a stand-in for MarkLogic at these default addresses.
sources:
  orders:
    type: marklogic
    url: ${MARKLOGIC_URL:-http://127.0.0.1:8000}
    username: ${MARKLOGIC_USERNAME:-reader}
    password: ${MARKLOGIC_PASSWORD:-example}
    dsl: op.fromView('shop', 'orders')
    key_column: id
    row_limit: 1000
    poll_interval: 1s
    constraint:
      column: updated_at
      state_uri: /streamctl/marklogic-to-kafka.json
      permissions: rest-reader,read,rest-writer,update
sinks:
  topic:
    type: kafka
    inputs: [orders]
    brokers: ["${KAFKA_BROKER:-127.0.0.1:9092}"]
    topic: marklogic-orders
    delivery: exactly_once
