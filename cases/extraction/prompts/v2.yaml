- role: system
  content: Extract the order as JSON with the keys name, city and quantity. Keep the customer's wording.
- role: user
  content: Hello, this is Ana Ruiz. Please send 3 tents to Madrid.
- role: assistant
  content: '{"name": "Ana Ruiz", "city": "Madrid", "quantity": "3 tents"}'
- role: user
  content: We need 12 lamps at our Oslo office. Thanks, Jon Berg
- role: assistant
  content: '{"name": "Jon Berg", "city": "Oslo", "quantity": "12 lamps"}'
