// The boundaries stage looks for inputs on each side of each range check's boundary.
//
// A check that is off by one fails only there, and such an input takes no new edge. So the stage
// sends it to the sanitized builds, which can tell whether anything went wrong.
#pragma once

#include "engine/job.h"

enum { LONGEST_BOUNDARY_INPUT = 1 << 15 };

// This is the stage's work on one range check.
struct approach {
  uint64_t best_gap; // the narrowest that any input has left, or 0 if none is kept
  uint64_t input_at; // so many bytes had been kept before that input
  uint32_t input_size;
  uint32_t sensitive_at; // a change here has moved the check's operands
  uint32_t base_stamp;   // of the run that had `base_gap`
  int64_t base_gap;      // the gap of the input that is being mutated
  uint8_t turns, substitutions, extrapolations;
};

// The stage keeps the input that has come nearest to each boundary. The oldest make way for others.
struct boundaries {
  uint32_t surveyed; // so many entries of the corpus have been traced
  uint64_t spent_ns;
  uint32_t base_stamp, base_size;
  uint64_t kept_size; // of all the inputs that were ever kept
  struct approach approaches[COUNT_OF((struct range_checks){0}.items)];
  uint8_t base[LONGEST_BOUNDARY_INPUT], probe[LONGEST_BOUNDARY_INPUT];
  uint8_t kept[1 << 22];
};

// This stage applies to a share of the jobs.
bool stage_boundaries(struct boundaries *state, const struct job *job);
