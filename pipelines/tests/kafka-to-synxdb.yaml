cases:
  events become changes of the table that they name:
    input:
      topic: |
        {"topic":"changes","key":{"id":1},"value":{"op":"c","source":{"db":"shop","schema":"public","table":"orders"},"after":{"id":1,"status":"new"}}}
        {"topic":"changes","key":{"id":1},"value":{"op":"d","source":{"db":"shop","schema":"public","table":"orders"},"before":{"id":1,"status":"new"}}}
    output:
      warehouse: |
        {"op":"insert","db":"shop","schema":"public","table":"orders","key":{"id":1},"value":{"id":1,"status":"new"}}
        {"op":"delete","db":"shop","schema":"public","table":"orders","key":{"id":1}}
