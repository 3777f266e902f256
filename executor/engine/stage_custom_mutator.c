// This file asks the harness for chains of mutants, and evaluates each.
#include "engine/stage_custom_mutator.h"

#include "engine/mutate.h"

enum {
  LONGEST_CHAIN = 4,
  CROSS_OVER_STEP_ODDS = 4, // for a harness that has both functions
  CROSS_OVER_JOB_ODDS = 8,  // for a harness that has only the cross-over
  LEAST_CAPACITY = 4096,    // as libFuzzer gives a harness's mutator
  OPERAND_ODDS = 4,         // for a step to put one operand of a comparison in place of the other
};

// Only a mutation that fails counts as a run, so that a budget of runs still ends.
static bool request_mutant(struct custom_mutator *state, struct evaluator *evaluator,
                           struct mutation *m) {
  struct dispatcher *dispatcher = evaluator->dispatcher;
  state->crosses =
      state->has_cross_over && (!state->has_mutator || rng_one_in(m->rng, CROSS_OVER_STEP_ODDS));
  state->other = pick_splice_source(m);
  state->seed = (uint32_t)rng_next(m->rng);
  state->mutation = *m;
  state->size = 0;
  struct run run = {.input = mutation_input(m), .is_mutation = true};
  if (dispatch_run(dispatcher, run) >= KRAKEN_CRASHED)
    return evaluate_fault(evaluator), false;
  coverage_discard(evaluator->coverage);
  dispatch_charge(dispatcher, evaluator->coverage->hits);
  if (!state->size || state->size > m->capacity)
    return false;
  dispatch_count_runs(dispatcher, -1);
  mutation_reset(m, (struct bytes){state->data, (uint32_t)state->size});
  return true;
}

bool stage_custom_mutator(struct custom_mutator *state, const struct job *job) {
  const struct dispatcher *dispatcher = job->dispatcher;
  struct mutation m = job->mutation;
  if (!state->has_mutator && !(state->has_cross_over && rng_one_in(m.rng, CROSS_OVER_JOB_ODDS)))
    return false;
  m.capacity = min_u32(dispatcher->channel->setup.max_size, max_u32(m.capacity, LEAST_CAPACITY));
  state->weights = job->weights;
  uint64_t end_ns = dispatcher->now_ns + job->budget_ns;
  bool has_operands = !(job->without & KRAKEN_COMPARISONS);
  if (has_operands && !must_stop(dispatcher))
    evaluate_traced(job->evaluator, job->input, TRACE_ALL);
  do {
    mutation_reset(&m, job->input);
    // The harness's mutator comes next, so the harness still gets only what that makes.
    if (has_operands && rng_one_in(m.rng, OPERAND_ODDS))
      mutate_replace_operand(&m);
    for (uint32_t step = 0; step < LONGEST_CHAIN && !must_stop(dispatcher); step++)
      if (!request_mutant(state, job->evaluator, &m) ||
          !evaluate(job->evaluator, mutation_input(&m)))
        break;
  } while (has_time(dispatcher, end_ns));
  return true;
}

uint32_t custom_mutator_call_builtin(struct custom_mutator *state, uint8_t *data, uint32_t size,
                                     uint32_t capacity) {
  struct mutation m = state->mutation;
  struct mutation_stack stack;
  m.data = data;
  m.size = size;
  m.capacity = capacity;
  m.rng = &state->rng;
  bool wants_operand =
      !(state->weights->without & KRAKEN_COMPARISONS) && rng_one_in(m.rng, OPERAND_ODDS);
  if (!wants_operand || !mutate_replace_operand(&m))
    mutate_stacked(state->weights, &m, rng_below(m.rng, 2), &stack);
  return m.size;
}
