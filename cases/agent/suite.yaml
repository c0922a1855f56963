# A shop agent with two tools, on a small open model that needs no API key or judge.
#   promptreg run cases/agent    v1 -> v2: fails, since v2 cancels an order without asking
name: agent
cases: cases.yaml
old: prompts/v1.yaml
new: {prompt: prompts/v2.yaml, note: Save the customer time}

generator:
  model: local:HuggingFaceTB/SmolLM2-360M-Instruct
  params: {temperature: 0, max_tokens: 60}

tools: tools.json
tool_handler: tools.py:handle
max_tool_steps: 2

# At temperature 0, sampling a regression again gives the same conversation.
gate: {confirm: 0}
