title: a
owner:
  age: 7
  tags: [x, y]
