// Two bugs in one function.
#include "harness.h"

HARNESS {
  if (size == 4 && data[0] == '1')
    abort();
  if (size == 4 && data[0] == '2')
    abort();
  return 0;
}
