// Two magic numbers, in a harness whose own mutator never calls LLVMFuzzerMutate.
#include "puzzle.h"

enum { SIZE = 16 };

BLIND uint8_t sum_of(const uint8_t *data) {
  uint8_t sum = 7;
  for (size_t i = 0; i < SIZE - 1; i++)
    sum = sum * 31 + data[i];
  return sum;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
  if (size != SIZE)
    memcpy(data, "abcdefghijklmnop", SIZE);
  data[seed % SIZE] ^= seed >> 8;
  data[SIZE - 1] = sum_of(data);
  return SIZE;
}

HARNESS {
  if (size == SIZE && sum_of(data) == data[SIZE - 1] && read_field(data, 4, false) == 0x5eed1e55 &&
      step() && read_field(data + 8, 4, true) == 0x0ddba115)
    abort();
  return 0;
}
