// Nothing happens below a length that no comparison gives away.
#include "puzzle.h"

BLIND bool is_long(size_t size) { return size > 3000; }

HARNESS {
  if (is_long(size))
    abort();
  return 0;
}
