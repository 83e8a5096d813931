cases:
  only the last change of each document is indexed:
    input:
      shop: |
        {"op":"insert","db":"shop","table":"orders","key":{"_id":1},"value":{"_id":1,"status":"new"}}
        {"op":"insert","db":"shop","table":"orders","key":{"_id":2},"value":{"_id":2,"status":"new"}}
        {"op":"update","db":"shop","table":"orders","key":{"_id":1},"value":{"_id":1,"status":"paid"}}
        {"op":"delete","db":"shop","table":"orders","key":{"_id":2}}
    output:
      search: &merged |
        {"op":"insert","db":"shop","table":"orders","key":{"_id":1},"value":{"_id":1,"status":"paid"}}
        {"op":"delete","db":"shop","table":"orders","key":{"_id":2}}
      console: *merged
