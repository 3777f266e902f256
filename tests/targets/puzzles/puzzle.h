// Each program here aborts on inputs that one technique of the search finds, and chance does not.
#pragma once

#include "../harness.h"

// Hides a value from the optimiser, which would otherwise undo the puzzle or split it up.
static NOINLINE __attribute__((optnone, unused)) uint64_t opaque(uint64_t value) { return value; }

static inline uint64_t read_field(const uint8_t *at, size_t width, bool big_endian) {
  uint64_t value = 0;
  for (size_t i = 0; i < width; i++)
    value = value << 8 | at[big_endian ? i : width - 1 - i];
  return opaque(value);
}

// For a test that gives the search no hint of how near it came.
#define BLIND static NOINLINE __attribute__((no_sanitize("coverage")))
