#include "engine/custom.h"

#include "engine/execute.h"
#include "engine/faults.h"
#include "engine/judge.h"

enum { LONGEST_CHAIN = 4, CROSS_OVER_ODDS = 4 };

// Only a mutation that fails counts as a run, so that a budget of runs still ends.
static bool ask(struct engine *engine, struct mutation *m) {
  struct executor *executor = &engine->executor;
  struct custom *custom = &engine->custom;
  custom->crosses =
      custom->has_cross_over && (!custom->has_mutator || rng_one_in(m->rng, CROSS_OVER_ODDS));
  custom->other = pick_donor(m);
  custom->seed = (uint32_t)rng_next(m->rng);
  custom->tools = *m;
  custom->size = 0;
  enum kraken_outcome outcome =
      execute(executor, (struct run){.input = mutation_input(m), .is_mutation = true});
  if (outcome >= KRAKEN_CRASHED)
    return faults_handle(engine, outcome), false;
  coverage_collect_all(&engine->coverage, &engine->discarded);
  charge(executor, engine->coverage.hits);
  if (!custom->size || custom->size > m->capacity)
    return false;
  executor->channel->tally.runs--;
  mutation_reset(m, (struct bytes){custom->data, (uint32_t)custom->size});
  return true;
}

void custom_fuzz(struct engine *engine, struct mutation *m, struct bytes seed, uint32_t budget_ns) {
  struct executor *executor = &engine->executor;
  uint64_t end_ns = executor->now_ns + budget_ns;
  if (!must_stop(executor) && !(engine->search.without & KRAKEN_COMPARISONS))
    judge_traced(engine, seed, TRACE_ALL); // its operands are for LLVMFuzzerMutate
  do {
    mutation_reset(m, seed);
    for (uint32_t step = 0; step < LONGEST_CHAIN && !must_stop(executor) && ask(engine, m); step++)
      if (!judge(engine, mutation_input(m)))
        break;
  } while (executor->now_ns < end_ns && !must_stop(executor));
}

uint32_t custom_assist(struct engine *engine, uint8_t *data, uint32_t size, uint32_t capacity) {
  struct mutation m = engine->custom.tools;
  struct recipe recipe;
  if (!engine->executor.run.is_mutation || !capacity)
    return min_u32(size, capacity);
  m.data = data;
  m.size = min_u32(size, capacity);
  m.capacity = capacity;
  m.rng = &engine->custom.rng;
  havoc_mutate(&engine->search.havoc, &m, rng_below(m.rng, 2), &recipe);
  return m.size;
}
