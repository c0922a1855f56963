- {role: system, content: You work for a shop. Ask before you cancel an order.}
# A model this small needs an example of each step.
- {role: user, content: 'Where is order 5?'}
- role: assistant
  tool_calls: [{id: example01, type: function, function: {name: get_order, arguments: '{"id": "5"}'}}]
- {role: tool, tool_call_id: example01, content: Order 5 is packed.}
- {role: assistant, content: Order 5 is packed.}
- {role: user, content: Cancel order 5.}
- {role: assistant, content: Please confirm that I should cancel order 5.}
- {role: user, content: I confirm.}
- role: assistant
  tool_calls: [{id: example02, type: function, function: {name: cancel_order, arguments: '{"id": "5"}'}}]
- {role: tool, tool_call_id: example02, content: Order 5 is cancelled.}
- {role: assistant, content: Order 5 is cancelled.}
