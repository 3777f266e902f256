// The only call of Circle::draw() is virtual, and lies behind a test.
#include <cstddef>
#include <cstdint>
#include <string>

static volatile int sink;

struct Shape {
  virtual ~Shape() = default;
  virtual void measure() { sink = 1; }
  virtual void draw() = 0;
};

struct Circle : Shape {
  void draw() override {
    sink = 2;
    sink = 3;
    sink = 4;
    sink = 5;
    sink = 6;
    sink = 7;
  }
};

static Shape *volatile shape;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  Circle circle;
  shape = &circle;
  shape->measure();
  if (size == 5) { // the smaller blocker
    sink = 8;
    sink = 9;
  }
  if (std::string(data, data + size) == "draw it") // the keyword
    shape->draw();
  shape = nullptr;
  return 0;
}
