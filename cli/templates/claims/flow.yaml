# Settles an insurance claim. README.md walks through operating it.
#
# `reserve` and `pay` name their undos in tools.py. If a claim fails or is cancelled, those run, the last first.
name: claim
settings:
  labels: {claim: "{{steps.extract.number}}"}
nodes:
  - id: start
    type: start
    data:
      inputs: [{name: text, type: string, required: true}]
  - {id: extract, type: tool, data: {tool: extract}}
  - {id: cover, type: tool, data: {tool: check_cover, arguments: {claim: "{{steps.extract}}"}}}
  - {id: fraud, type: tool, data: {tool: check_fraud, arguments: {claim: "{{steps.extract}}"}}}
  - {id: sanctions, type: tool, data: {tool: check_sanctions, arguments: {claim: "{{steps.extract}}"}}}
  - {id: checked, type: merge, data: {requireAll: true}}
  - {id: reserve, type: tool, data: {tool: reserve, arguments: {claim: "{{steps.extract}}"}}}
  - {id: is_large, type: condition, data: {condition: "{{steps.extract.amount}} > 1000"}}
  - id: review
    type: human_approval
    data:
      message: "Pay {{steps.extract.amount}} EUR for claim {{steps.extract.number}}?"
      remindEvery: 4h
      timeout: 2d
      escalations: [{groups: [managers], timeout: 1w}]
  - {id: address, type: callback_address}
  - {id: pay, type: tool, data: {tool: pay, arguments: {claim: "{{steps.extract}}", notify: "{{steps.address.url}}"}}}
  - {id: confirmed, type: wait_for_callback, data: {address: "{{steps.address.url}}", timeout: 3d}}
  - id: letter
    type: tool
    data:
      tool: write_letter
      arguments: {claim: "{{steps.extract}}"}
      onFailure: hold  # A letter that fails is no reason to take the money back.
edges:
  - {source: start, target: extract}
  - {source: extract, target: cover}
  - {source: extract, target: fraud}
  - {source: extract, target: sanctions}
  - {source: cover, target: checked}
  - {source: fraud, target: checked}
  - {source: sanctions, target: checked}
  - {source: checked, target: reserve}
  - {source: reserve, target: is_large}
  - {source: is_large, target: review, sourceHandle: "true"}
  - {source: is_large, target: address, sourceHandle: "false"}
  - {source: review, target: address, sourceHandle: approved}
  - {source: address, target: pay}
  - {source: pay, target: confirmed}
  - {source: confirmed, target: letter}
