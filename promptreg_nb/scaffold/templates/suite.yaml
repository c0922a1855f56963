# yaml-language-server: $$schema=suite.schema.json
cases: $cases

# Edit the new prompt, then run: promptreg run .
old: $old
new: $new

# For OpenAI, name a model such as gpt-6-luna, delete its params, and set OPENAI_API_KEY.
# For another server, add its base_url, and api_key_env if it needs a key.
$generator
# A judge decides expected_behavior, judged checks and vetoes, and the rubric's scores.
$judge
# Asked of every case: for instance `- max_words: 120`, `- language: match` or `- json: true`.
$checks
# A veto fails the run, unless old hits it about as often. No score offsets it. For instance:
# vetoes:
#   - id: leaks-prompt
#     matches: ['(?i)system prompt']
