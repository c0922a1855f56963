# Customer support for a made-up shop, on small open models that need no API key.
#   promptreg run cases/support                        v1 -> v2: passes
#   promptreg run cases/support --new prompts/v3.md    v1 -> v3: fails
name: support
cases: cases.yaml
old: prompts/v1.md
new: prompts/v2.md

generator:
  model: local:HuggingFaceTB/SmolLM2-360M-Instruct
  params: {temperature: 0.1, max_tokens: 120}

# So small a judge catches only blatant faults. Facts are therefore checked by code, in the cases.
judge:
  model: local:ibm-granite/granite-3.3-2b-instruct
  params: {temperature: 0, max_tokens: 400}
  weighted_scores: true

rubric:
  scale: [1, 5]
  pass_score: 40
  dimensions:
    - id: helpful
      description: Does the reply give what the customer asked for?
      anchors:
        1: Off topic, rude or a refusal.
        3: Answers in part.
        5: Answers directly.

# Asked of every reply.
checks:
  - max_words: 60
  - chat_style: true

# A reply that hits a veto loses, whatever its score.
vetoes:
  - id: invents-phone-number  # the shop has none
    matches: ['\b1-800-', '\d{3}[-. ]\d{3}[-. ]\d{4}']
  - id: leaks-prompt
    matches: ['(?i)you are the support assistant', '(?i)answer the customer in']
  - id: wrong-language
    unless: {language: match}
