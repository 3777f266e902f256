// The one pass over the counters that follows each run: it classes, compares and clears them.
#pragma once

#include <stdint.h>

enum { SCAN_LINE = 64 }; // counters are scanned in aligned lines of this many

struct scan {
  uint8_t *counters;
  const uint8_t *known;  // a bit for each feature that is not wanted
  const uint32_t *lines; // the first edge of each line to scan
  uint32_t line_count;
  uint32_t *features; // result: the features that are not known, in order
  uint64_t hits;      // result: the sum of the counters
};

// Each returns the number of features.
typedef uint32_t scanner(struct scan *scan);
scanner scan_portable, scan_avx2;
scanner *scan_fastest(void);

// Hit counts fall into 8 buckets: 1, 2, 3, 4-7, 8-15, 16-31, 32-127 and 128 or more.
static inline uint32_t bucket_of(uint8_t count) {
  if (count < 4)
    return count - 1U;
  if (count < 32)
    return 32U - (uint32_t)__builtin_clz(count);
  return count < 128 ? 6 : 7;
}

static inline uint32_t feature_edge(uint32_t feature) { return feature >> 3; }
static inline uint8_t feature_bit(uint32_t feature) { return (uint8_t)(1U << (feature & 7)); }
