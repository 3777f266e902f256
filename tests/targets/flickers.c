// Its loops' counts depend on how many runs there have been, and not on the input.
#include "harness.h"

#define LOOP                                                                                       \
  for (unsigned left = next_count(); left; left--)                                                 \
    sink++;

static __attribute__((no_sanitize("coverage"))) unsigned next_count(void) {
  static unsigned state = 1;
  state = state * 1103515245 + 12345;
  return 1 + (state >> 8) % 251 % (2U << (state >> 20) % 7);
}

HARNESS { LOOP LOOP LOOP LOOP LOOP LOOP LOOP LOOP return 0; }
