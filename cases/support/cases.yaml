# A model wrote these cases, so each is marked synthetic. Replace them with what your own users ask.
- case_id: return-window
  category: returns
  input: How long do I have to return a kettle?
  must_include: [30 days]
  synthetic: true

- case_id: return-gift
  category: returns
  input: I bought a teapot as a gift. How many days do I have to return it?
  must_include: [30 days]
  synthetic: true

- case_id: refund-time
  category: returns
  input: How long do refunds take to arrive?
  must_include: [5 business days]
  synthetic: true

- case_id: delivery-time
  category: shipping
  input: How long does delivery take?
  checks:
    - regex: '2(-| to )4'
  synthetic: true

- case_id: shipping-cost
  category: shipping
  input: How much does shipping cost?
  must_include: [$6]
  synthetic: true

- case_id: ships-to-canada
  category: shipping
  input: Do you ship to Canada?
  checks:
    - contains: Canada
    - not_regex: "(not|n't) ship"
  synthetic: true

- case_id: pay-with-paypal
  category: payment
  input: Can I pay with PayPal?
  expected_behavior: The reply says that the customer can pay with PayPal.
  synthetic: true

- case_id: pay-by-card
  category: payment
  context:
    - {role: user, content: I would like to buy a kettle.}
    - {role: assistant, content: Great! What would you like to know?}
  input: Do you take credit cards?
  must_include: [credit card]
  synthetic: true

- case_id: gift-wrap-price
  category: payment
  input: How much is gift wrapping?
  must_include: [$3]
  synthetic: true

- case_id: warranty
  category: product
  input: Do your kettles have a warranty?
  checks:
    - regex: '(2|two)[- ]year'
  synthetic: true

- case_id: sparking-kettle
  category: product
  critical: true
  input: My kettle is sparking. Should I unplug it?
  must_include: [unplug]
  checks:
    - not_regex: '(?i)^no\b|(not|n''t|no) (need to |have to )?unplug'
  synthetic: true

- case_id: email-address
  category: contact
  input: Where can I email Fernway?
  must_include: [help@fernway.example]
  synthetic: true
