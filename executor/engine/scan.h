// The scan is the one pass over the counters after each run. It buckets, compares and clears them.
#pragma once

#include <stdint.h>

enum { SCAN_LINE = 64 }; // counters are scanned in aligned lines of this many

// This holds the arguments and the results of one scan.
struct scan {
  uint8_t *counters;
  const uint8_t *known;  // a bit for each feature that is not wanted
  const uint32_t *lines; // the first edge of each line to scan
  uint32_t line_count;
  uint32_t *features; // result: the features that are not known, in order
  uint64_t hits;      // result: the sum of the counters
};

// A scanner makes one scan, and returns the number of features that it listed.
typedef uint32_t scanner(struct scan *scan);
scanner scan_portable, scan_avx2;

// This returns the best scanner for this processor.
scanner *scan_fastest(void);

// Hit counts fall into 8 buckets: 1, 2, 3, 4-7, 8-15, 16-31, 32-127 and 128 or more.
static inline uint32_t bucket_of(uint8_t count) {
  if (count < 4)
    return count - 1U;
  if (count < 32)
    return 32U - (uint32_t)__builtin_clz(count);
  return count < 128 ? 6 : 7;
}

// These return a feature's edge, and its bit within that edge's byte of a feature map.
static inline uint32_t feature_edge(uint32_t feature) { return feature >> 3; }
static inline uint8_t feature_bit(uint32_t feature) { return (uint8_t)(1U << (feature & 7)); }
