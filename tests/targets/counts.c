// Calls one function once for each byte of the input.
#include "harness.h"

static NOINLINE void visit(void) { sink++; }

HARNESS {
  for (size_t i = 0; i < size; i++)
    visit();
  return 0;
}
