# Reads one topic and feeds three sinks: an exact copy, an index, and the paid orders on the screen.
# "make up SERVERS='kafka search'" starts both servers at these default addresses.
x-kafka: &kafka
  type: kafka
  brokers: ["${KAFKA_BROKER:-127.0.0.1:9092}"]
sources:
  orders: {<<: *kafka, topics: [orders]}
operators:
  parsed: {type: convert, inputs: [orders], from: json}
  paid: {type: filter, inputs: [parsed], where: value.status == "paid"}
  brief: {type: map, inputs: [paid], remove: [status], rename: {customer: payer}}
sinks:
  backup: {<<: *kafka, inputs: [orders], topic: "backup.{{topic}}", delivery: exactly_once}
  search:
    type: elasticsearch
    inputs: [parsed]
    urls: ["${ELASTICSEARCH_URL:-http://127.0.0.1:9200}"]
    index: all-orders
  console: {type: print, inputs: [brief]}
