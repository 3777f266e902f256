// A job is a few milliseconds of fuzzing one input. This is what a stage is told of it.
#pragma once

#include "engine/evaluate.h"
#include "engine/mutator_stack.h"
#include "engine/slow_inputs.h"

// The progress says how long the search has run, and how long without a find.
struct progress {
  uint64_t runs, last_find_run;
};

// These are the stages that get time in proportion to their yield.
enum { ARM_HAVOC, ARM_CHECKSUMS, ARM_CMPLOG, ARM_COMPRESSED, ARM_COUNT };

// The time share holds those stages' yields, and the time that CmpLog has earned.
struct time_share {
  struct bandit yields;
  int64_t cmplog_credit_ns;
};

// A job holds the input to fuzz, and the parts of the search that several stages use.
struct job {
  struct bytes input;
  uint32_t entry; // the input's index in the shared corpus, or KRAKEN_NONE for a pending find
  uint32_t budget_ns;
  uint32_t without; // the techniques that are turned off
  // CmpLog counts its tries under this number, which is usually 0. An option's value has a number
  // of its own, so that what could not be solved in the file, or in another option, is still tried.
  uint32_t cmplog_id;
  struct progress progress;
  struct mutation mutation; // a stage works on a copy of this
  struct dispatcher *dispatcher;
  struct evaluator *evaluator;
  struct mutator_weights *weights;
  struct tokens *tokens;
  struct time_share *time_share;
  struct checksums *checksums;
  struct trim *trim;
  struct slow_inputs *slow_inputs;
};

// This decides whether a stage takes the job from havoc. With equal yields, it takes one in five.
static inline bool job_falls_to(const struct job *job, uint32_t arm) {
  uint32_t havoc = bandit_relative_yield(&job->time_share->yields, ARM_HAVOC);
  uint32_t own = bandit_relative_yield(&job->time_share->yields, arm);
  return rng_below(job->mutation.rng, 4 * havoc * havoc + own * own) < own * own;
}

// This returns whether a mutant of `parent` is to be run. One that is likely to be slow seldom is.
static inline bool job_allows(const struct job *job, struct bytes parent, struct bytes mutant) {
  return job->without & KRAKEN_SLOW_INPUTS ||
         slow_inputs_allow(job->slow_inputs, job->dispatcher, parent, mutant);
}

// This must follow the run of a mutant that job_allows has let through.
static inline void job_note_cost(const struct job *job, struct bytes parent, struct bytes mutant) {
  if (!(job->without & KRAKEN_SLOW_INPUTS))
    slow_inputs_learn(job->slow_inputs, job->dispatcher, parent, mutant);
}

// This returns the reward for all finds so far, and the time spent on them.
static inline struct arm job_totals(const struct job *job) {
  return (struct arm){job->evaluator->finds.reward, job->dispatcher->now_ns, 0};
}

// This returns the reward and the time since `start` was taken from job_totals.
static inline struct arm job_result_since(const struct job *job, struct arm start) {
  struct arm now = job_totals(job);
  return (struct arm){now.reward - start.reward, now.cost_ns - start.cost_ns, 0};
}
