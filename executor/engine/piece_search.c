// This file takes a piece of an input through CmpLog and havoc.
#include "engine/piece_search.h"

void piece_search_init(struct piece_search *search, uint32_t without) {
  mutator_weights_init(&search->weights);
  search->weights.without = without;
  search->time_share.yields.count = ARM_COUNT;
}

void piece_search_run(struct piece_search *search, struct job job) {
  job.entry = KRAKEN_NONE;
  // What is known about offsets in the input file does not hold for the piece.
  job.without |= KRAKEN_CHECKSUMS | KRAKEN_SLOW_INPUTS;
  job.weights = &search->weights;
  job.time_share = &search->time_share;
  if (!(job.without & KRAKEN_COMPARISONS))
    stage_cmplog(&search->cmplog, &job);
  stage_havoc(&search->havoc, &job);
  mutator_weights_refresh(&search->weights);
  bandit_refresh(&search->time_share.yields);
}
