// The custom mutator stage fuzzes with a harness's own LLVMFuzzerCustomMutator and
// LLVMFuzzerCustomCrossOver. They are the target's code, so a runner calls them.
#pragma once

#include "engine/job.h"

// This holds the arguments and the result of one call of the harness's mutator or cross-over.
struct custom_mutator {
  bool has_mutator, has_cross_over;
  bool crosses; // the call is a cross-over with `other`
  struct bytes other;
  uint32_t seed;
  // LLVMFuzzerMutate uses these three.
  struct mutation mutation;
  const struct mutator_weights *weights;
  struct rng rng;
  uint64_t size; // of the result, which is in `data`
  uint8_t data[KRAKEN_MAX_INPUT];
};

// This stage applies to every job if the harness has a mutator, since the harness may count on
// getting only what that makes. It applies to some jobs if the harness has only a cross-over.
bool stage_custom_mutator(struct custom_mutator *state, const struct job *job);

// This is LLVMFuzzerMutate. The harness calls it while the coroutine waits for a mutation.
uint32_t custom_mutator_call_builtin(struct custom_mutator *state, uint8_t *data, uint32_t size,
                                     uint32_t capacity);
