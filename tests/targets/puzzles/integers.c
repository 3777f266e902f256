// Magic numbers of each width, in both byte orders, with and without sign, and a narrow range.
#include "puzzle.h"

HARNESS {
  if (size >= 37 && read_field(data, 8, false) == 0x0123456789abcdef && step() &&
      read_field(data + 8, 8, true) == 0xfeedfacecafebeef && step() &&
      (uint32_t)read_field(data + 16, 4, false) == 0xdeadc0de && step() &&
      (uint32_t)read_field(data + 20, 4, true) == 0x1badb002 && step() &&
      read_field(data + 24, 3, true) == 0xabcdef && step() &&
      (uint16_t)read_field(data + 27, 2, true) == 0xb105 && step() &&
      (int64_t)opaque((int16_t)read_field(data + 29, 2, false)) == -12345 && step() &&
      read_field(data + 32, 4, true) > 0x71234566 && step() &&
      read_field(data + 32, 4, true) < 0x71234568)
    abort();
  return 0;
}
