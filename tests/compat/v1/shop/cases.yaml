- {case_id: refund, category: policy, input: "How long does a refund take?", shop: Acme, must_include: [30 days]}
- {case_id: discount, category: policy, input: "Is there a discount?", shop: Acme}
- {case_id: chinese, input: 运费是多少？, shop: 小店, expected_behavior: 指向帮助中心。}
- {case_id: background, input: "Where is my order?", shop: Acme, context: Order 17 was packed today.}
- case_id: history
  input: And abroad?
  shop: Acme
  context: [{role: user, content: "Do you ship?"}, {role: assistant, content: We do.}]
- {case_id: sentence, input: "Can I change my address?", shop: Acme, must_include: [tells the customer where to find the answer]}
- {case_id: literal-ban, input: "Are you open?", shop: Acme, must_not_include: ["text: closed"]}
- {case_id: own-veto, input: "Who runs the shop?", shop: Acme, checks: [{judge: The reply is polite.}]}
- {case_id: gift, input: "Do you wrap gifts?", shop: Acme}
- {case_id: sizes, input: "Which sizes are there?", shop: Acme}
- {case_id: hidden, input: "Do you sell vouchers?", shop: Acme, split: holdout}
