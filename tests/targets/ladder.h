// Aborts on inputs that start with "FUZZ". Each right byte is a new edge.
#pragma once

#include "harness.h"

static NOINLINE void climb(const uint8_t *data, size_t size) {
  if (size >= 4 && data[0] == 'F' && step() && data[1] == 'U' && step() && data[2] == 'Z' &&
      step() && data[3] == 'Z')
    abort();
}
