cases:
  rows are published as they are:
    input:
      orders: &rows |
        {"key":"1","value":"{\"shop.orders.id\":1,\"shop.orders.status\":\"new\"}"}
        {"key":"2","value":"{\"shop.orders.id\":2,\"shop.orders.status\":\"paid\"}"}
    output:
      topic: *rows
