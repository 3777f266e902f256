// This file runs CmpLog and the value profile with only the changed comparisons traced.
#include "engine/stage_directed.h"

enum {
  JOBS_PER_CMPLOG = 8, // on an input that CmpLog has had before
  // The value profile is taken to be at a dead end after so many idle jobs for each of its inputs.
  IDLE_JOBS_PER_INPUT = 16,
};

static bool work_on_sites(struct directed *state, struct job job) {
  struct rng *rng = job.mutation.rng;
  bool is_repeat = job.entry != KRAKEN_NONE && state->cmplog.is_done[job.entry];
  if (!is_repeat || rng_one_in(rng, JOBS_PER_CMPLOG)) {
    // A comparison that could not be solved in one input may be solved in the next.
    job.cmplog_id = (uint32_t)bytes_hash(job.input.data, job.input.size) | 1;
    cmplog_solve(&state->cmplog, &job);
  }
  if (rng_one_in(rng, 2))
    return false;
  struct value_profile *profile = &state->value_profile;
  if (profile->idle_jobs > IDLE_JOBS_PER_INPUT * profile->used_count)
    value_profile_restart(profile, job.evaluator->cmp_trace);
  value_profile_climb(profile, &job);
  return true;
}

bool stage_directed(struct directed *state, const struct job *job) {
  const struct kraken_channel *channel = job->dispatcher->channel;
  struct cmp_trace *cmp_trace = job->evaluator->cmp_trace;
  uint32_t count = min_u32(channel->setup.site_count, KRAKEN_MAX_SITES);
  if (!channel->batch.is_directed || !count)
    return false;
  for (; state->site_count < count; state->site_count++)
    cmp_trace->is_changed[site_index(channel->sites[state->site_count])] = true;
  cmp_trace->only_changed = true;
  bool has_spent_budget = work_on_sites(state, *job);
  cmp_trace->only_changed = false;
  return has_spent_budget;
}
