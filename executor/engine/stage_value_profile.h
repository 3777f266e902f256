// The value profile stage rewards inputs that bring the operands of a comparison closer together.
//
// It solves comparisons whose operand is computed from the input, not copied from it. The inputs on
// the way stay in the engine, so the corpus gets only the one that reaches new code.
#pragma once

#include "engine/job.h"

// This is the input that has come closest to one comparison target.
struct best_input {
  bool used;
  uint8_t step; // the kind of step that last brought it closer
  uint32_t cmp_target, size;
  uint64_t difference; // between the operands, where that is known and is what the target measures
  uint8_t data[8192];
};

// The stage remembers the best inputs, in a hash table by comparison target.
struct value_profile {
  uint32_t jobs, used_count, improved_count;
  uint32_t idle_jobs;                 // since any input last came closer
  uint16_t used[1024], improved[256]; // indexes into `best`; the improved ones are fuzzed first
  struct best_input best[1024];
};

// This stage applies to a quarter of the jobs, once the search has stalled.
bool stage_value_profile(struct value_profile *state, const struct job *job);

// This does the stage's work for one job, whether or not the search has stalled.
void value_profile_climb(struct value_profile *state, const struct job *job);

// This forgets how close its inputs have come, so that the next jobs may find other ways.
void value_profile_restart(struct value_profile *state, struct cmp_trace *cmp_trace);
