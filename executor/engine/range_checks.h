// This file measures how near a traced run comes to the boundary of each range check.
//
// A range check is a `<`, `<=`, `>` or `>=` in the target. Its boundary has two sides: the last
// value that passes, and the first that fails. A check that is off by one goes wrong on one of
// them.
#pragma once

#include "engine/bytes.h"

enum { CHECK_ID_BITS = 18, BOTH_SIDES = 3 };

// This is what is known of one range check.
struct range_check {
  uint8_t reached; // a bit for each side that some run has been on
  uint8_t shape;   // see runtime/abi.h
  uint32_t stamp;  // of the last run that made the check
  // These are from that run, when it was nearest to a side that had not been reached. The gap is
  // what must be added to `b` to be on that side.
  int64_t gap;
  uint64_t a, b;
};

// This holds the checks in the order in which they were first made.
struct range_checks {
  uint32_t count;
  uint32_t stamp;
  bool has_new_side;                    // the last run was the first on a side of some check
  uint32_t made_count;                  // of the checks in `made`
  uint16_t made[4096];                  // the checks of the last run that had a side to be reached
  uint16_t numbers[1 << CHECK_ID_BITS]; // 1 + the index of the check that has this hash, or else 0
  struct range_check items[1 << 15];
};

// This forgets the last run.
static inline void range_checks_begin(struct range_checks *checks) {
  checks->stamp++;
  checks->made_count = checks->has_new_side = 0;
}

// This notes one comparison, which may be of any shape. Any of the target's threads may call it.
void range_checks_note(struct range_checks *checks, uint32_t site, uint64_t a, uint64_t b,
                       uint32_t shape);

// This returns how wide a gap is.
static inline uint64_t gap_size(int64_t gap) { return gap < 0 ? -(uint64_t)gap : (uint64_t)gap; }
