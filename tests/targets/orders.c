// Bugs whose reports have several stacks. The input's first byte picks one, and FIXED removes 'u'.
#include "harness.h"

static volatile int *volatile order;

static NOINLINE void place_order(void) { order = calloc(2, sizeof *order); }
static NOINLINE void cancel_order(void) { free((void *)order); }
static NOINLINE void ship_order(int item) { sink = order[item]; }
static NOINLINE void amend_order(int item) { order[item] = 1; }
static NOINLINE void price_order(int price) { sink = price * 2000000000; }
static NOINLINE void refuse_order(void) { step(), abort(); }

HARNESS {
  int pick = size > 3 && !memcmp(data + 1, "#!!", 3) ? data[0] : 0;
  place_order();
#ifndef FIXED
  if (pick == 'u')
    return cancel_order(), ship_order(0), 0;
#endif
  if (pick == 'w')
    amend_order(2);
  if (pick == 'i')
    price_order(pick);
  if (pick == 'a')
    refuse_order();
  cancel_order();
  return 0;
}
