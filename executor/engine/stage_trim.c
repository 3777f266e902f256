// This file keeps a job's smallest equivalent mutant, and reports it as the entry's replacement.
#include "engine/stage_trim.h"

void trim_begin(struct trim *state, const struct job *job) {
  const struct kraken_shared_corpus *corpus = job->mutation.shared_corpus;
  if (job->entry == KRAKEN_NONE || job->without & KRAKEN_TRIMMING)
    return;
  for (; state->entry_count < job->mutation.entry_count; state->entry_count++) {
    uint32_t old = corpus->entries[state->entry_count].replaces;
    if (old != KRAKEN_NONE)
      state->is_replaced[old] = true;
  }
  struct trim_target *target = &job->evaluator->trim_target;
  const struct kraken_entry *entry = &corpus->entries[job->entry];
  target->features = (const uint32_t *)((const uint8_t *)corpus + entry->offset);
  target->feature_count = entry->own_count;
  target->below = entry->own_count && !state->is_replaced[job->entry] ? job->input.size : 0;
}

struct bytes trim_keep(struct trim *state, struct trim_target *target, struct bytes mutant) {
  bytes_move(state->smallest, mutant.data, mutant.size);
  target->below = mutant.size;
  return (struct bytes){state->smallest, mutant.size};
}

bool stage_trim(struct trim *state, const struct job *job) {
  uint32_t size = job->evaluator->trim_target.below, old_size = job->input.size;
  bool applies = size && size < old_size - old_size / 8 && !must_stop(job->dispatcher);
  if (applies)
    evaluate_replacement(job->evaluator, (struct bytes){state->smallest, size}, job->entry);
  job->evaluator->trim_target.below = 0;
  return applies;
}
