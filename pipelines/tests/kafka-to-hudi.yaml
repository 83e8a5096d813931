cases:
  each message becomes a row:
    input:
      orders: |
        {"topic":"orders","key":"1","value":{"status":"new","total":12.50}}
        {"topic":"orders","key":"1","value":{"status":"paid","total":12.50}}
    output:
      lake: |
        {"key":"1","value":{"status":"new","total":12.50}}
        {"key":"1","value":{"status":"paid","total":12.50}}
