// It writes one byte past a buffer, for just one number. Only a sanitizer notices that.
#include "harness.h"

enum { CAPACITY = 3 * 1234567 + 5 };

static volatile char buffer[CAPACITY];

HARNESS {
  uint32_t field;
  if (size < sizeof field)
    return 0;
  memcpy(&field, data, sizeof field);
  volatile uint64_t index = 3 * (uint64_t)field + 5;
  if (index <= CAPACITY)
    buffer[index] = 1;
  return 0;
}
