# Gives a discount. A person approves one of over 15%.
name: discount
nodes:
  - id: start
    type: start
    data:
      inputs:
        - {name: product, type: string, required: true}
        - {name: percent, type: integer, required: true}
  - {id: price, type: tool, data: {tool: list_price, arguments: {product: "{{steps.start.product}}"}}}
  - {id: is_large, type: condition, data: {condition: "{{steps.start.percent}} > 15"}}
  - id: review
    type: human_approval
    data: {message: "Give {{steps.start.percent}}% off a {{steps.start.product}}?"}
  - id: quote
    type: tool
    data:
      tool: write_quote
      arguments: {price: "{{steps.price}}", percent: "{{steps.start.percent}}"}
edges:
  - {source: start, target: price}
  - {source: price, target: is_large}
  - {source: is_large, target: review, sourceHandle: "true"}
  - {source: is_large, target: quote, sourceHandle: "false"}
  - {source: review, target: quote, sourceHandle: approved}
