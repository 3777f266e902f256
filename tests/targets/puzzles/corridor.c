// Forty-eight doors that each open when one more bit of an 8-byte input is set. Few operators help.
#include "puzzle.h"

#define DOOR(n) is_open(data, size, n) && step()
#define FOUR(n) DOOR(n) && DOOR((n) + 1) && DOOR((n) + 2) && DOOR((n) + 3)
#define SIXTEEN(n) FOUR(n) && FOUR((n) + 4) && FOUR((n) + 8) && FOUR((n) + 12)

// The bits are wanted in a scattered order, and no other may be set.
BLIND bool is_open(const uint8_t *data, size_t size, unsigned door) {
  uint64_t bits = 0, wanted = 0;
  if (size != sizeof bits)
    return false;
  memcpy(&bits, data, sizeof bits);
  for (unsigned i = 0; i < 48 && bits != wanted; i++)
    wanted |= (uint64_t)1 << i * 27 % 64;
  return bits == wanted && bits >> door * 27 % 64 & 1;
}

HARNESS {
  if (SIXTEEN(0) && SIXTEEN(16) && SIXTEEN(32))
    abort();
  return 0;
}
