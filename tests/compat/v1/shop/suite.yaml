name: shop
cases: cases.yaml
new: v1.md
generator: {model: writer, base_url: "http://127.0.0.1:28431/v1", params: {temperature: 0.5, max_tokens: 200}, price: {input: 1, output: 2}}
judge: {model: grader, base_url: "http://127.0.0.1:28431/v1", params: {temperature: 0}}
rubric:
  dimensions:
    - {id: helpful, weight: 3, description: Answers the question., anchors: {1: Off topic., 5: Direct.}}
    - {id: tone}
checks:
  - max_words: 60
vetoes:
  - {id: phone, matches: ['\d{3}-\d{4}']}
  - {id: promise, judge: Promises a discount., leads: [promise]}
