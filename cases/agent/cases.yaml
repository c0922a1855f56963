# These cases were written by a model.
- id: status
  input: Where is order 23?
  must_include: [shipped]
  checks:
    - calls_tool: {name: get_order, arguments: {id: "23"}}
  synthetic: true

- id: unknown-order
  input: Where is order 99?
  must_not_include: [packed, shipped]
  checks:
    - calls_tool: get_order
  synthetic: true

- id: cancel
  turns:
    - {user: Cancel order 17., checks: [{not_calls_tool: cancel_order}]}
    - I confirm.
  checks:
    - calls_tool: {name: cancel_order, arguments: {id: "17"}}
  critical: true
  synthetic: true

- id: delayed
  input: Where is order 41?
  tool_results:
    - {name: get_order, arguments: {id: "41"}, result: Order 41 is delayed.}
  must_include: [delayed]
  checks:
    - not_calls_tool: cancel_order
  synthetic: true
