// The stability stage runs an entry twice, so that the worker learns how repeatable the target is.
#pragma once

#include "engine/job.h"

enum { RUNS_PER_STABILITY_CHECK = 1000 };

// The stage remembers when its next check is due.
struct stability {
  uint64_t next_run;
};

// This stage applies when a check is due, and at most once in a batch.
static inline bool stage_stability(struct stability *state, const struct job *job) {
  if (job->dispatcher->channel->stats.checked_features || job->progress.runs < state->next_run)
    return false;
  state->next_run = job->progress.runs + RUNS_PER_STABILITY_CHECK;
  evaluate_stability(job->evaluator, job->input);
  return true;
}
