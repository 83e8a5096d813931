cases:
  all orders are copied and indexed, and the paid ones are shown:
    input:
      orders: |
        {"topic":"orders","key":"1","value":{"customer":"ada","status":"paid"}}
        {"topic":"orders","key":"2","value":{"customer":"bo","status":"new"}}
    output:
      backup: |
        {"key":"1","value":"{\"customer\":\"ada\",\"status\":\"paid\"}"}
        {"key":"2","value":"{\"customer\":\"bo\",\"status\":\"new\"}"}
      search: |
        {"key":"1","value":{"customer":"ada","status":"paid"}}
        {"key":"2","value":{"customer":"bo","status":"new"}}
      console: |
        {"key":"1","value":{"payer":"ada"}}
