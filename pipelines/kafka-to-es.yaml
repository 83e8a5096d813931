# Indexes the JSON messages of a topic under their keys. A tombstone deletes its document.
# "make up SERVERS='kafka search'" starts both at these default addresses.
sources:
  orders:
    type: kafka
    brokers: ["${KAFKA_BROKER:-127.0.0.1:9092}"]
    topics: [orders]
operators:
  parsed: {type: convert, inputs: [orders], from: json}
sinks:
  search:
    type: elasticsearch
    inputs: [parsed]
    urls: ["${ELASTICSEARCH_URL:-http://127.0.0.1:9200}"]
  rejected: {type: file, inputs: [parsed.errors, search.errors], path: kafka-to-es.rejected.jsonl}
