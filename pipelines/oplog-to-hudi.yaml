# Keeps Hudi tables in step with MongoDB: one table per collection.
# "make up" starts MongoDB at this default address.
sources:
  shop:
    type: mongodb
    uri: ${MONGODB_URI:-mongodb://127.0.0.1:27017}
    include: [shop.*]
sinks:
  lake:
    type: hudi
    inputs: [shop]
    path: ${HUDI_LAKE:-lake}/{{db}}/{{table}}   # or a bucket: HUDI_LAKE=s3://my-bucket/lake
    operation: upsert
    commit_interval: 10s
    on_truncate: reject   # apply empties the table when its collection is dropped
  rejected: {type: file, inputs: [lake.errors], path: oplog-to-hudi.rejected.jsonl}
