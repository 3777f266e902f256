// The processor decides which copy of `scan` runs.
#include "harness.h"

__attribute__((target_clones("sse4.2", "default"))) void scan(const uint8_t *data, size_t size) {
  if (size > 3 && !memcmp(data, "s#!!", 4))
    abort();
}

HARNESS { return scan(data, size), 0; }
