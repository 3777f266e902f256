var total = 0;
for (var i = 0; i < 3; i++) {
  try { total += "a1 b22".replace(/[a-z](\d+)/g, "$1").length; } catch (error) { break; }
}
