// The CmpLog stage solves comparisons by input-to-state replacement, as RedQueen does. It logs the
// operands of one run, and where one operand is in the input, it puts the other in its place.
#pragma once

#include "engine/job.h"

// The stage remembers which entries it has worked on.
struct cmplog {
  uint64_t round; // the counts of tries fade when this goes up
  bool is_done[KRAKEN_MAX_ENTRIES];
  uint8_t coloured[KRAKEN_MAX_INPUT];
};

// This stage applies while it has time in credit, and prefers inputs that it has not seen. It may
// take a few times the job's budget. It leaves the comparison log filled, for the mutators.
bool stage_cmplog(struct cmplog *state, const struct job *job);

// This does the stage's work on one input, whether or not there is time in credit.
void cmplog_solve(struct cmplog *state, const struct job *job);
