// It leaks in two places, and has a suppression for one of them.
#include "harness.h"

static void *volatile latest;

const char *__lsan_default_suppressions(void) { return "leak:third_party\n"; }

static NOINLINE void third_party(void) { latest = malloc(24), latest = NULL; }

static NOINLINE void our_code(void) { latest = malloc(40), latest = NULL; }

HARNESS {
  third_party();
  if (size && data[0] == 'L')
    our_code();
  return 0;
}
