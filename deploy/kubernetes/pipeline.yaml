apiVersion: v1
kind: ConfigMap
metadata:
  name: streamctl-orders
data:
  orders.yaml: |
    checkpoint:
      store: s3://my-bucket/streamctl/orders
    cluster: &kafka
      brokers: [kafka:9093]
      tls: {enabled: true}
      sasl:
        mechanism: scram-sha-512
        username: streamctl
        password: ${file:/run/secrets/streamctl/kafka-password}
    sources:
      orders: {<<: *kafka, type: kafka, topics: [orders]}
    operators:
      parsed: {type: convert, inputs: [orders], from: json}
    sinks:
      search:
        type: elasticsearch
        inputs: [parsed]
        urls: [https://elasticsearch:9200]
        api_key: ${file:/run/secrets/streamctl/search-key}
      rejected: {<<: *kafka, type: kafka, inputs: [parsed.errors, search.errors], topic: orders-rejected}
