// Two magic numbers inside a zlib stream. The system's zlib decodes it, and gives no coverage.
#include "puzzle.h"

#include <zlib.h>

HARNESS {
  uint8_t content[256];
  uLongf length = sizeof content;
  if (size > 4 && read_field(data, 4, true) == size - 4 &&
      uncompress(content, &length, data + 4, size - 4) == Z_OK && length >= 40 &&
      read_field(content + 4, 4, false) == 0x5eed1e55 && step() &&
      read_field(content + 36, 4, true) == 0x0ddba115)
    abort();
  return 0;
}
