// Bugs that are easily taken for one another. The first byte picks one; the rest is padding.
#include "harness.h"

#define APART static NOINLINE __attribute__((optnone)) void

APART require(bool condition) { condition ? (void)0 : abort(); }
APART check_width(void) { require(false); }
APART check_height(void) { require(false); }

APART two_lines(bool first) {
  if (first)
    abort();
  abort();
}

APART long_input(void) { abort(); }
APART short_input(void) { abort(); }

APART busy_helper(void) {
  for (int i = 0; i < 20000; i++)
    sink++;
}

APART outer_loop(void) {
  for (;;)
    busy_helper();
}

APART inner_loop(void) {
  for (;;)
    busy_helper();
}

APART loops(bool outer) {
  while (outer)
    busy_helper();
  inner_loop();
}

APART asleep(void) { sleep(1000); }
APART copy(void) { memcpy((void *)(uintptr_t)(sink & 0), "bytes", 5 + (sink & 0)); }
APART touch_much(void) { sink = *(uint8_t *)memset(malloc(400 << 20), 1, 400 << 20); }
APART add(void) { sink = (sink | 0x7ffffff0) + 100; }
APART leak(void) { sink = malloc(24) != NULL; }

APART smash(void) {
  static uint8_t *volatile block;
  block = malloc(2000);
  memset(block, 0x7f, 2400 + (sink & 0));
}

APART release(void) { smash(), sink = malloc(200000) != NULL; }

HARNESS {
  if (size < 4 || memchr(data, '#', size) != data + 1 || data[2] * 131 + data[3] != '!' * 132)
    return 0;
  switch (data[0]) {
  case 'w':
    return check_width(), 0;
  case 'h':
    return check_height(), 0;
  case '1':
  case '2':
    return two_lines(data[0] == '1'), 0;
  case 'L':
    return size > 20 ? long_input() : short_input(), 0;
  case 'o':
    return outer_loop(), 0;
  case 'i':
  case 'I':
    return loops(data[0] == 'I'), 0;
  case 'z':
    return asleep(), 0;
  case 'c':
    return copy(), 0;
  case 'm':
    return touch_much(), 0;
  case 'a':
    return add(), 0;
  case 'k':
    return leak(), 0;
  case 's':
    return release(), 0;
  case 'x':
    exit(size > 4 ? data[4] : 0);
  default:
    return 0;
  }
}
