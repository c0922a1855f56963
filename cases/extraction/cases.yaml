# Synthetic orders for a made-up shop.
- id: stoves
  input: Hi, I am Mia Chen. Could you ship 4 stoves to Toronto?
  expected: {name: Mia Chen, city: Toronto, quantity: 4}
- id: blankets
  input: Please deliver 25 blankets to Dublin. Regards, Tom Walsh
  expected: {name: Tom Walsh, city: Dublin, quantity: 25}
- id: ropes
  input: Omar Haddad here. I would like 2 ropes sent to Cairo.
  expected: {name: Omar Haddad, city: Cairo, quantity: 2}
- id: bottles
  input: Our Lisbon store is out of bottles, so send 60. Best, Rita Sousa
  expected: {name: Rita Sousa, city: Lisbon, quantity: 60}
- id: backpacks
  input: My name is Ken Sato and I want 7 backpacks delivered in Osaka.
  expected: {name: Ken Sato, city: Osaka, quantity: 7}
- id: maps
  input: 15 maps to Nairobi, please. Grace Otieno
  expected: {name: Grace Otieno, city: Nairobi, quantity: 15}
- id: chairs
  input: This is Lena Vogel from Hamburg. We need 8 chairs.
  expected: {name: Lena Vogel, city: Hamburg, quantity: 8}
- id: kettles
  input: Can you get 5 kettles to Lima by Friday? Thank you, Luis Vega
  expected: {name: Luis Vega, city: Lima, quantity: 5}
- id: helmets
  input: Good morning, Priya Nair writing. Ship 30 helmets to Chennai.
  expected: {name: Priya Nair, city: Chennai, quantity: 30}
- id: torches
  input: I'd like to order 6 torches for my shop in Perth. Jack Reed
  expected: {name: Jack Reed, city: Perth, quantity: 6}
