// The search works through the jobs of a fuzzing batch, and takes each through the stages.
#pragma once

#include "engine/stages.h"

// This is what the search remembers from job to job.
struct search {
  struct evaluator *evaluator;
  const struct kraken_shared_corpus *shared_corpus;
  struct rng rng;
  uint32_t without; // the techniques that are turned off
  uint32_t length_limit;
  uint64_t last_growth_run; // when the limit last grew, or something was found
  struct progress progress;
  struct time_share time_share;
  struct mutator_weights weights;
  uint32_t dictionary_version;
  struct tokens *tokens; // one of `token_sets`; a new dictionary is built in the other
  struct tokens token_sets[2], long_tokens;
  struct stage_states stages;
  struct slow_inputs slow_inputs;
  struct focus focus;
  uint8_t mutant[KRAKEN_MAX_INPUT];
};

// This sets up a zeroed search from the channel's `setup` and dictionary.
void search_init(struct search *search, struct evaluator *evaluator,
                 const struct kraken_shared_corpus *shared_corpus);

// This turns off techniques, which are bits of `enum kraken_technique`.
void search_disable(struct search *search, uint32_t techniques);

// This adds the target's own strings, which are records of a length byte and a string.
void search_add_target_tokens(struct search *search, const uint8_t *records, size_t size);

// This fuzzes the jobs in the channel, until their time is up or the search must stop.
void search_fuzz_batch(struct search *search);
