# Replays a recorded MongoDB oplog and prints one merged change per document.
# It needs no servers. One subtask and one long window make every run print the same.
parallelism: 1
checkpoint: {store: none}
sources:
  recorded: {type: file, paths: [data/oplog.jsonl]}
operators:
  changes: {type: convert, inputs: [recorded], from: mongodb_oplog}
  by_id: {type: key_by, inputs: [changes]}
  latest: {type: cdc_merge, inputs: [by_id], max_wait: 1m}
sinks:
  console: {type: print, inputs: [latest]}
