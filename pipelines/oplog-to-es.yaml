# Keeps Elasticsearch in step with MongoDB: one index per collection.
# "make up" starts both at these default addresses.
sources:
  shop:
    type: mongodb
    uri: ${MONGODB_URI:-mongodb://127.0.0.1:27017}
    include: [shop.*]
    replica_depth: all   # waits for every member; majority keeps going when one is down
operators:
  by_id: {type: key_by, inputs: [shop]}
  latest: {type: cdc_merge, inputs: [by_id]}
sinks:
  search:
    type: elasticsearch
    inputs: [latest]
    urls: ["${ELASTICSEARCH_URL:-http://127.0.0.1:9200}"]
    on_truncate: reject   # apply empties the index when its collection is dropped
  console: {type: print, inputs: [latest]}
  rejected: {type: file, inputs: [search.errors], path: rejected.jsonl}
