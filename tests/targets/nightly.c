// Macros switch its bugs on, so that one build can fix a bug and the next bring it back.
#include "ladder.h"

#define OPTIONAL __attribute__((unused, noinline))

static OPTIONAL void shallow(void) { step(), abort(); }
static OPTIONAL void masking(void) { *(volatile int *)(size_t)(sink & 8) = 1; }

static OPTIONAL void overflow(size_t size) {
  volatile uint8_t *block = malloc(size);
  sink = block[size];
  free((void *)block);
}

// A fresh process survives one call.
static OPTIONAL void worn_out(void) {
  static volatile int calls;
  if (++calls > 3)
    abort();
}

HARNESS {
  int first = size ? data[0] : 0;
#ifdef SHALLOW
  if (first == 'S')
    shallow();
#endif
#ifdef MASKING
  if (first == 'S')
    masking();
#endif
#ifdef OVERFLOW
  if (first == 'O')
    overflow(size);
#endif
#ifdef FLAKY
  if (first == 'K')
    worn_out();
#endif
#ifdef DEEP
  climb(data, size);
#else
  (void)climb;
#endif
#ifdef COUNTING
  for (size_t i = 0; i < size && data[i] == 'C'; i++)
    step();
#endif
#ifndef DEAF
#pragma unroll
  for (int i = 0; i < 24; i++)
    if (first == 'a' + i)
      sink = i;
#endif
  return 0;
}
