cases:
  an update is merged into its insert:
    input:
      recorded: |
        {"value":{"op":"i","ns":"shop.orders","o":{"_id":1,"status":"new"},"o2":{"_id":1},"ts":{"$timestamp":{"t":1,"i":1}},"t":1,"v":2}}
        {"value":{"op":"u","ns":"shop.orders","o":{"$v":2,"diff":{"u":{"status":"paid"}}},"o2":{"_id":1},"ts":{"$timestamp":{"t":1,"i":2}},"t":1,"v":2}}
        {"value":{"op":"d","ns":"shop.orders","o":{"_id":2},"ts":{"$timestamp":{"t":1,"i":3}},"t":1,"v":2}}
    output:
      console: |
        {"op":"insert","db":"shop","table":"orders","key":{"_id":1},"value":{"_id":1,"status":"paid"}}
        {"op":"delete","db":"shop","table":"orders","key":{"_id":2}}
  a line that is not JSON stops the job:
    input:
      recorded: |
        {"value":"oops"}
    error: operator changes rejected a record
