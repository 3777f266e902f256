// Magic numbers far into a seed of 4,096 zeros, any of which could be the operand.
#include "puzzle.h"

HARNESS {
  if (size == 4096 && read_field(data + 2741, 4, false) == 0x5eed1e55 && step() &&
      read_field(data + 977, 4, true) == 0x0ddba115)
    abort();
  return 0;
}
