# Extracts orders from messages as JSON, on a small open model that needs no API key or judge.
#   promptreg run cases/extraction    v1 -> v2: fails on the field `quantity`
name: extraction
cases: cases.yaml
old: prompts/v1.yaml
new: {prompt: prompts/v2.yaml, note: Keep the customer's own wording}

generator:
  model: local:HuggingFaceTB/SmolLM2-360M-Instruct
  params: {temperature: 0, max_tokens: 48}

# Each field of a case's `expected` is a rule, such as `expected:city`.
expected: {match: json}

# At temperature 0, sampling a regression again gives the same reply.
gate: {confirm: 0}
