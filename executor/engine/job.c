#include "engine/job.h"

#include "engine/execute.h"
#include "engine/judge.h"
#include "engine/mutate.h"

enum { SMALLEST_CAPACITY = 4096 };

#define ROW(name) mutate_##name,
static mutator *const mutators[] = {MUTATORS(ROW)};

static void stack_mutations(struct mutation *mutation) {
  for (uint32_t left = 1U << rng_below(mutation->rng, 4); left;)
    left -= mutators[rng_below(mutation->rng, COUNT_OF(mutators))](mutation);
}

void job_run(struct engine *engine, struct bytes seed, uint32_t budget_ns) {
  struct executor *executor = &engine->executor;
  struct mutation mutation = {
      .data = engine->candidate,
      .capacity = min_u32(KRAKEN_MAX_INPUT, max_u32(SMALLEST_CAPACITY, 2 * seed.size)),
      .rng = &engine->rng,
      .tokens = &engine->tokens,
      .arena = engine->arena,
      .entry_count = executor->channel->batch.entry_count,
  };
  for (uint64_t end = executor->now_ns + budget_ns;
       executor->now_ns < end && !must_stop(executor);) {
    bytes_move(mutation.data, seed.data, seed.size);
    mutation.size = seed.size;
    stack_mutations(&mutation);
    judge(engine, (struct run){.input = {mutation.data, mutation.size}});
  }
}
