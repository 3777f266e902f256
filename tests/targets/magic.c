// Aborts on a prefix that is short enough for the compiler to compare without calling memcmp().
#include "harness.h"

HARNESS {
  if (size >= 16 && memcmp(data, "a magic sentence", 16) == 0)
    abort();
  return 0;
}
