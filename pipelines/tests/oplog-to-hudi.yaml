cases:
  every change reaches the table:
    input:
      shop: &changes |
        {"op":"insert","db":"shop","table":"orders","key":{"_id":1},"value":{"_id":1,"status":"new"}}
        {"op":"insert","db":"shop","table":"orders","key":{"_id":2},"value":{"_id":2,"status":"new"}}
        {"op":"update","db":"shop","table":"orders","key":{"_id":1},"value":{"_id":1,"status":"paid"}}
        {"op":"delete","db":"shop","table":"orders","key":{"_id":2}}
    output:
      lake: *changes
