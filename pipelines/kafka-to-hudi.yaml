# Appends the JSON messages of a topic to a Hudi table, exactly once.
# "make up SERVERS=kafka" starts a broker at this default address.
sources:
  orders:
    type: kafka
    brokers: ["${KAFKA_BROKER:-127.0.0.1:9092}"]
    topics: [orders]
operators:
  parsed: {type: convert, inputs: [orders], from: json}
sinks:
  lake:
    type: hudi
    inputs: [parsed]
    path: ${HUDI_LAKE:-lake}/orders   # or a bucket: HUDI_LAKE=s3://my-bucket/lake
    operation: append                 # upsert keeps the last message of each key
    commit_interval: 10s
  rejected: {type: file, inputs: [parsed.errors, lake.errors], path: kafka-to-hudi.rejected.jsonl}
