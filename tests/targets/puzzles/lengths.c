// Three nested blocks whose lengths must all be right, and the innermost longer than the seed's.
#include "puzzle.h"

BLIND bool is_long_and_whole(const uint8_t *data, size_t size) {
  for (size_t at = 0; at < 12; at += 4)
    if (size < 40 || (data[at] << 24 | data[at + 1] << 16 | data[at + 2] << 8 | data[at + 3]) !=
                         (int)(size - at - 4))
      return false;
  return true;
}

HARNESS {
  if (is_long_and_whole(data, size))
    abort();
  return 0;
}
