name: bans
cases: bans.jsonl
old: v1.md
new: v2.md
generator: {model: writer, base_url: "http://127.0.0.1:28431/v1", params: {temperature: 0.5, max_tokens: 200}, price: {input: 1, output: 2}}
judge: {model: grader, base_url: "http://127.0.0.1:28431/v1"}
rubric: {dimensions: [{id: helpful}]}
