// Lines that are only partly run, so that their functions and branches seem to contradict them.
#include "harness.h"

static NOINLINE int weigh(uint8_t byte) {
  if (sink >= 0)
    throw int{byte};
  return sink;
}

static NOINLINE int weigh(size_t size) {
  if (size > 2)
    step();
  return sink;
}

static int (*volatile callback)(int);

extern "C" HARNESS {
  sink = 0;
  if (!size)
    return 0;
  callback = [](int number) {
    if (number > sink)
      step();
    return number;
  };
  weigh(size);
  try {
    if (weigh(data[0]) > 3)
      step();
  } catch (int) {
    step();
  }
  return 0;
}
