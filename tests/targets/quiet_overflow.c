// Writes past a block for some values of one byte, on the very path that all other inputs take.
#include "harness.h"

HARNESS {
  uint8_t first = 0;
  memcpy(&first, data, (size_t)(size > 0));
  volatile uint8_t *block = malloc(250);
  block[(uint8_t)(first * 37 + 11)] = 1;
  free((void *)block);
  return 0;
}
