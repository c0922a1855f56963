# The judge scores each dimension. Code makes the total, from 0 to 100.
label: rubric-v1
scale: [1, 5]
pass_score: 60
dimensions:
  - id: helpfulness
    weight: 70
    description: Gives the user what they asked for.
    anchors:
      1: Does not answer the question.
      3: Answers it in part, or leaves the user to work it out.
      5: Answers it fully and directly.
  - id: clarity
    weight: 30
    description: Is easy to take in at one reading.
    anchors:
      1: Confusing or repetitive.
      3: Clear, with needless words.
      5: Short and plain.
