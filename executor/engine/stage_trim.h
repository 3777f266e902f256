// The trim stage replaces an entry with a smaller input that has all of the entry's own features.
// It makes no inputs itself: it takes the smallest such mutant that havoc has come across.
#pragma once

#include "engine/job.h"

// The stage remembers which entries have been replaced, and this job's smallest mutant.
struct trim {
  uint32_t entry_count; // so many entries have been checked for the one that they replace
  bool is_replaced[KRAKEN_MAX_ENTRIES];
  uint8_t smallest[KRAKEN_MAX_INPUT];
};

// This makes the evaluator look out for mutants that could replace the job's entry.
void trim_begin(struct trim *state, const struct job *job);

// This keeps a mutant that has met the target, and returns the copy.
struct bytes trim_keep(struct trim *state, struct trim_target *target, struct bytes mutant);

// This stage applies if a mutant was kept that is at least an eighth smaller than the entry.
bool stage_trim(struct trim *state, const struct job *job);
