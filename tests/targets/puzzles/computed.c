// Operands that are computed from the input, and so are nowhere in it.
#include "puzzle.h"

HARNESS {
  if (size >= 12 && opaque(read_field(data, 8, false) ^ 0x5a5aa5a5c3c33c3c) == 0x1020304050607080 &&
      step() && opaque(read_field(data + 8, 4, false) * 3 + 17) == 0x7654321U * 3 + 17)
    abort();
  return 0;
}
