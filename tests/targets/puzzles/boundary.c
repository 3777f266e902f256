// A range check that is off by one. The value that slips through takes no edge of its own.
#include "puzzle.h"

enum { CAPACITY = 3 * 41234567 + 5 };

BLIND void use(uint64_t index) {
  if (index == CAPACITY)
    abort();
}

HARNESS {
  if (size < 4)
    return 0;
  uint64_t index = opaque(3 * read_field(data, 4, false) + 5);
  if (index <= CAPACITY)
    use(index);
  return 0;
}
