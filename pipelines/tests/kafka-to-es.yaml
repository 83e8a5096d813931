cases:
  a message is parsed, and a tombstone follows it:
    input:
      orders: |
        {"topic":"orders","key":"1","value":{"status":"new"}}
        {"topic":"orders","key":"1"}
    output:
      search: |
        {"key":"1","value":{"status":"new"}}
        {"key":"1"}
  a message that is not JSON is set aside:
    input:
      orders: |
        {"topic":"orders","key":"1","value":"oops"}
        {"topic":"orders","key":"2","value":{"status":"new"}}
    output:
      search: |
        {"key":"2","value":{"status":"new"}}
      rejected: |
        {"op":"append","table":"parsed.errors","value":{"format_version":1,"node":"parsed","origin":{"index":0,"position":"1","source":"orders","split":"input","topic":"orders"},"reason":"invalid JSON at byte 1: found \"o\" where a value should be","record":{"key":"1","key_encoding":"text","op":"append","value":"oops","value_encoding":"text"}}}
