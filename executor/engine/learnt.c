// This file copies the parts of the search that hold no pointer and no index of the corpus.
#include "engine/learnt.h"

// This is the layout of the channel's `learnt`.
struct learnt {
  uint64_t size; // of this structure
  uint32_t length_limit;
  uint8_t has_checksums;
  struct progress progress;
  struct arm mutators[BANDIT_MAX_ARMS], depths[BANDIT_MAX_ARMS], stages[BANDIT_MAX_ARMS];
  struct slow_bytes slow_bytes;
  uint8_t useful_tokens[COUNT_OF((struct tokens){0}.useful)][1 + LONGEST_TOKEN];
  uint8_t checksum_score[1 << CMP_SITE_BITS];
  uint8_t tries[1 << CMP_TARGET_BITS];
};

_Static_assert(sizeof(struct learnt) <= KRAKEN_LEARNT_BYTES, "the channel has too little room");

#define COPY(to, from) bytes_move(&(to), &(from), sizeof(to))

void learnt_save(const struct search *search, struct kraken_channel *channel) {
  struct learnt *learnt = (struct learnt *)channel->learnt;
  const struct cmp_trace *cmp_trace = search->evaluator->cmp_trace;
  const struct tokens *tokens = search->tokens;
  learnt->size = sizeof *learnt;
  learnt->length_limit = search->length_limit;
  learnt->has_checksums = search->stages.checksums.any_proven;
  learnt->progress = search->progress;
  COPY(learnt->mutators, search->weights.mutators.arms);
  COPY(learnt->depths, search->weights.depths.arms);
  COPY(learnt->stages, search->time_share.yields.arms);
  COPY(learnt->slow_bytes, search->slow_inputs.bytes);
  COPY(learnt->checksum_score, cmp_trace->checksum_score);
  COPY(learnt->tries, cmp_trace->tries);
  for (uint32_t i = 0; i < min_u32(tokens->useful_count, COUNT_OF(tokens->useful)); i++) {
    struct bytes token = tokens_get(tokens, tokens->useful[i]);
    uint8_t *record = learnt->useful_tokens[i];
    record[0] = token.size <= LONGEST_TOKEN ? (uint8_t)token.size : 0;
    bytes_move(record + 1, token.data, record[0]);
  }
}

void learnt_load(struct search *search, const struct kraken_channel *channel) {
  const struct learnt *learnt = (const struct learnt *)channel->learnt;
  struct cmp_trace *cmp_trace = search->evaluator->cmp_trace;
  struct slow_bytes *slow_bytes = &search->slow_inputs.bytes;
  if (learnt->size != sizeof *learnt)
    return;
  search->length_limit =
      min_u32(KRAKEN_MAX_INPUT, max_u32(search->length_limit, learnt->length_limit));
  search->stages.checksums.any_proven = learnt->has_checksums;
  search->progress = learnt->progress;
  search->last_growth_run = search->progress.runs;
  COPY(search->weights.mutators.arms, learnt->mutators);
  COPY(search->weights.depths.arms, learnt->depths);
  COPY(search->time_share.yields.arms, learnt->stages);
  mutator_weights_refresh(&search->weights);
  COPY(*slow_bytes, learnt->slow_bytes);
  slow_bytes->count = min_u32(slow_bytes->count, COUNT_OF(slow_bytes->items));
  COPY(cmp_trace->checksum_score, learnt->checksum_score);
  COPY(cmp_trace->tries, learnt->tries);
  for (uint32_t i = 0; i < COUNT_OF(learnt->useful_tokens); i++) {
    const uint8_t *record = learnt->useful_tokens[i];
    if (record[0])
      tokens_reward(search->tokens, (struct bytes){record + 1, min_u32(record[0], LONGEST_TOKEN)});
  }
}
