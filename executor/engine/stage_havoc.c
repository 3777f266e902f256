// This is the loop that mutates and runs, for the havoc stage and the checksums stage.
#include "engine/stage_havoc.h"

#include "engine/checksums.h"
#include "engine/stage_trim.h"

enum { JOBS_OF_CREDIT = 32 }; // CmpLog can save up the time of so many jobs

static inline void credit_stack(const struct job *job, const struct mutation_stack *stack,
                                struct arm start) {
  struct arm result = job_result_since(job, start);
  mutator_weights_update(job->weights, stack, result);
  if (result.reward >= BANDIT_FIND && stack->token.size && !(job->without & KRAKEN_TOKEN_WEIGHTS))
    tokens_reward(job->tokens, stack->token);
}

// A full scan has seen something new in the first `count` recent runs, but not in which of them.
static void rerun_recent(const struct job *job, const struct sparse_scan *scan, uint32_t count) {
  for (uint32_t i = 0; i < count && !must_stop(job->dispatcher); i++) {
    struct arm start = job_totals(job);
    if (evaluate_sparse(job->evaluator, scan->recent[i].input) && !must_stop(job->dispatcher))
      evaluate(job->evaluator, scan->recent[i].input);
    credit_stack(job, &scan->recent[i].stack, start);
  }
}

// `scan` is null unless only a part of the map is to be scanned after each run.
static void mutate_and_run(const struct job *job, struct sparse_scan *scan, bool fixes_checksums) {
  struct mutation m = job->mutation;
  struct evaluator *evaluator = job->evaluator;
  struct bytes input = job->input;
  uint64_t end_ns = job->dispatcher->now_ns + job->budget_ns;
  while (has_time(job->dispatcher, end_ns)) {
    struct arm start = job_totals(job);
    struct mutation_stack stack;
    mutation_reset(&m, input);
    mutate_stacked(job->weights, &m, bandit_pick(&job->weights->depths, m.rng), &stack);
    if (!job_allows(job, input, mutation_input(&m)))
      continue;
    uint32_t reruns = 0;
    if (scan)
      reruns = sparse_scan_run(scan, evaluator, mutation_input(&m), &stack);
    else if (fixes_checksums)
      checksums_fix_and_evaluate(job->checksums, evaluator, &m);
    else
      evaluate(evaluator, mutation_input(&m));
    job_note_cost(job, input, mutation_input(&m));
    credit_stack(job, &stack, start);
    if (evaluator->trim_target.is_met && m.size < evaluator->trim_target.below)
      input = trim_keep(job->trim, &evaluator->trim_target, mutation_input(&m));
    if (reruns)
      rerun_recent(job, scan, reruns);
  }
  if (scan)
    rerun_recent(job, scan, sparse_scan_flush(scan, evaluator));
}

static void spend_budget(const struct job *job, struct sparse_scan *scan, uint32_t arm) {
  struct time_share *share = job->time_share;
  struct arm start = job_totals(job);
  trim_begin(job->trim, job);
  mutate_and_run(job, scan, arm == ARM_CHECKSUMS);
  struct arm result = job_result_since(job, start);
  bandit_update(&share->yields, arm, result);

  // At the mean yield, CmpLog gets a fifth of the time; at best, it gets half.
  uint64_t yield = min_u32(bandit_relative_yield(&share->yields, ARM_CMPLOG), 2 * BANDIT_FIND);
  share->cmplog_credit_ns += (int64_t)(result.cost_ns * yield * yield >> 22);
  if (share->cmplog_credit_ns > (int64_t)job->budget_ns * JOBS_OF_CREDIT)
    share->cmplog_credit_ns = (int64_t)job->budget_ns * JOBS_OF_CREDIT;
}

bool stage_havoc(struct havoc *state, const struct job *job) {
  bool is_sparse = !(job->without & KRAKEN_SPARSE_SCAN) &&
                   sparse_scan_begin(&state->sparse_scan, job->evaluator->coverage);
  spend_budget(job, is_sparse ? &state->sparse_scan : NULL, ARM_HAVOC);
  return true;
}

bool stage_checksums(struct checksums *state, const struct job *job) {
  if (!state->any_proven || !job_falls_to(job, ARM_CHECKSUMS))
    return false;
  spend_budget(job, NULL, ARM_CHECKSUMS);
  return true;
}
