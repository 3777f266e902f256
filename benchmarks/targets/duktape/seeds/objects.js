function Point(x, y) { this.x = x; this.y = y; }
var list = [1, 2.5, "three"].map(function (item, i) { return new Point(i, item); });
JSON.stringify(list);
