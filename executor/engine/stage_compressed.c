// This file gives the content of one compressed part to a search of its own.
#include "engine/stage_compressed.h"

bool stage_compressed(struct compressed *state, const struct job *job) {
  struct dispatcher *dispatcher = job->dispatcher;
  struct compressed_part *part = &state->part;
  // A new find may be the first in which the target decodes this part.
  bool is_new = job->entry == KRAKEN_NONE && rng_one_in(job->mutation.rng, 2);
  if (!(is_new || job_falls_to(job, ARM_COMPRESSED)) ||
      !compressed_find(part, job->input, rng_below(job->mutation.rng, job->input.size),
                       dispatcher->channel->setup.max_size))
    return false;
  struct arm start = job_totals(job);
  struct job inner = *job;
  inner.input = (struct bytes){part->content, part->content_size};
  inner.mutation.capacity = min_u32(part->capacity, job->mutation.capacity + part->content_size);
  dispatcher->compressed = part;
  piece_search_run(&state->search, inner);
  dispatcher->compressed = NULL;
  bandit_update(&job->time_share->yields, ARM_COMPRESSED, job_result_since(job, start));
  return true;
}
