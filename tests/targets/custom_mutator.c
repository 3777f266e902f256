// Its inputs end in a sum that the search cannot see, and which only its own mutator keeps right.
#include "ladder.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

static __attribute__((no_sanitize("coverage"), noinline)) bool seal(uint8_t *data, size_t size) {
  uint32_t sum = 7, old = 0;
  for (size_t i = 0; i < size - 4; i++)
    sum = sum * 1000003 + data[i];
  memcpy(&old, data + size - 4, 4);
  memcpy(data + size - 4, &sum, 4);
  return old == sum;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
  size = LLVMFuzzerMutate(data, size > 4 ? size - 4 : 0, capacity - 4) / 2 * 2 + 4;
  seal(data, size);
  return size;
}

HARNESS {
  uint8_t copy[64];
  if (size % 2 || size < 4 || size > sizeof copy || !seal(memcpy(copy, data, size), size))
    return -1;
  climb(data, size - 4);
  return 0;
}
