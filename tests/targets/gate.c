// Most of its code lies behind a test of a hash that no input passes. Two lesser tests never pass.
#include "harness.h"

static uint64_t hash(const uint8_t *data, size_t size, uint64_t value) {
  for (size_t i = 0; i < size; i++)
    value = (value ^ value >> 31 ^ data[i]) * 0x9e3779b97f4a7c15;
  return value ^ value >> 29;
}

#define TEST(n) (data[n] == (n) + 'a' ? (void)step() : (void)(sink = (n)))

static NOINLINE void inner(const uint8_t *data) {
  TEST(4), TEST(5), TEST(6), TEST(7); // never reached
}

static NOINLINE void outer(const uint8_t *data) { TEST(0), TEST(1), inner(data); }

static void (*const handlers[])(const uint8_t *) = {outer, inner};

HARNESS {
  if (hash(data, size, 1) == 0x1234567812345678)
    step();
  if (size < 8)
    return 0;
  TEST(2); // always reached
  if (data[0] == 'x' && hash(data, size, 2) == 0x8765432187654321)
    TEST(3);
  if (hash(data, size, 3) == 0x1122334455667788) // the gate
    handlers[data[0] & 1](data);
  return 0;
}
