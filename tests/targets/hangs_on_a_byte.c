// It loops for ever on one first byte in 256. Otherwise it does little.
#include "harness.h"

HARNESS {
  while (size && data[0] == 0xA7)
    sink = 1;
  for (size_t i = 0; i < size && i < 16; i++)
    sink = data[i] % 3 ? 1 : data[i];
  return 0;
}
