// Aborts on what only its own cross-over makes.
#include "harness.h"

static bool has_crossed;

size_t LLVMFuzzerCustomCrossOver(const uint8_t *one, size_t one_size, const uint8_t *other,
                                 size_t other_size, uint8_t *out, size_t capacity, unsigned seed) {
  has_crossed = true;
  return snprintf((char *)out, capacity, "%.*s%.*s", (int)one_size, one, (int)other_size, other);
}

HARNESS {
  if (has_crossed && size == 6 && !memcmp(data, "abcabc", 6))
    abort();
  return 0;
}
