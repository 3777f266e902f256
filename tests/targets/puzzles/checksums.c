// A magic number inside three checksums, each of which covers the next.
#include "puzzle.h"

BLIND uint32_t checksum(const uint8_t *data, size_t size) {
  uint32_t sum = 1;
  for (size_t i = 0; i < size; i++)
    sum = (sum ^ data[i]) * 16777619U, sum ^= sum >> 15;
  return sum;
}

HARNESS {
  if (size >= 20 && read_field(data, 4, false) == checksum(data + 4, size - 4) && step() &&
      read_field(data + 4, 4, true) == checksum(data + 8, size - 8) && step() &&
      read_field(data + 8, 4, false) == checksum(data + 12, size - 12) && step() &&
      read_field(data + 12, 4, true) == 0x600dd06e)
    abort();
  return 0;
}
