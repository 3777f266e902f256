// The coroutine's outer loop: batches and their jobs.
#include "engine/engine.h"

#include "engine/execute.h"
#include "engine/faults.h"
#include "engine/job.h"
#include "engine/judge.h"
#include "engine/mutation.h"

enum { RUNS_PER_PROBE = 1000 };

static void measure(struct engine *engine) {
  struct executor *executor = &engine->executor;
  struct kraken_channel *channel = executor->channel;
  executor->patient = true;
  for (uint32_t i = 0; i < channel->batch.job_count && !must_stop(executor); i++) {
    struct kraken_job *job = &channel->jobs[i];
    engine->finds.job = i;
    engine->finds.parent = KRAKEN_NONE;
    judge(engine, (struct bytes){channel->inbox + job->source, job->size});
    job->outcome = executor->outcome;
    job->runs = 1;
  }
}

static void work_on(struct engine *engine, struct lead lead) {
  struct kraken_channel *channel = engine->executor.channel;
  struct kraken_job *job = &channel->jobs[lead.job];
  uint64_t runs = channel->tally.runs;
  engine->finds.job = lead.job;
  engine->finds.parent = lead.find;
  job_run(engine, lead.input, lead.find == KRAKEN_NONE ? job->source : KRAKEN_NONE, job->budget_ns);
  job->runs += (uint32_t)(channel->tally.runs - runs);
}

// A find reaches the scheduler a batch or two later. Until then it is followed up here, newest
// first, in turn with the scheduled jobs.
static void fuzz(struct engine *engine) {
  struct executor *executor = &engine->executor;
  struct kraken_channel *channel = executor->channel;
  struct finds *finds = &engine->finds;
  uint64_t end = executor->now_ns + channel->batch.budget_ns;
  executor->patient = false;
  for (uint32_t i = 0;
       i < channel->batch.job_count && executor->now_ns < end && !must_stop(executor); i++) {
    struct bytes seed = entry_input(engine->arena, channel->jobs[i].source);
    work_on(engine, (struct lead){seed, i, KRAKEN_NONE});
    if (finds->lead_count)
      work_on(engine, finds->leads[--finds->lead_count]);
    if (!channel->tally.probed && engine->search.runs >= engine->next_probe_run) {
      engine->next_probe_run = engine->search.runs + RUNS_PER_PROBE;
      probe_stability(engine, seed);
    }
  }
}

static void serve_batches(void *argument) {
  struct engine *engine = argument;
  struct executor *executor = &engine->executor;
  for (;;) {
    executor->last_tick = __rdtsc();
    engine->finds.count = engine->finds.lead_count = engine->search.shrinker.below = 0;
    coverage_collect_all(&engine->coverage, &engine->all); // drops what ran between batches
    if (executor->channel->batch.kind == KRAKEN_BATCH_MEASURE)
      measure(engine);
    else
      fuzz(engine);
    yield(executor, ENGINE_IDLE);
  }
}

static void abandon_batch(void *argument) {
  struct engine *engine = argument;
  engine->executor.retrying = false;
  if (engine->executor.outcome == KRAKEN_CRASHED)
    faults_handle(engine, KRAKEN_CRASHED);
  engine->executor.channel->watch.clock += engine->executor.channel->watch.clock % 2;
  yield(&engine->executor, ENGINE_IDLE);
  serve_batches(engine);
}

void engine_init(struct engine *engine, struct kraken_channel *channel,
                 const struct kraken_arena *arena, uint64_t ns_per_tick) {
  engine->executor = (struct executor){
      .channel = channel,
      .inside = coroutine_prepare(engine->stack + ENGINE_STACK_BYTES, serve_batches, engine),
      .repeatable = channel->setup.repeatable,
      .ns_per_tick = ns_per_tick,
  };
  engine->arena = arena;
  engine->rng.state = hash_mix(1, channel->setup.seed);
  engine->coverage.scan = scan_fastest();
  job_init(&engine->search, channel->setup.without);
  // The user's tokens are tokens whatever their length.
  struct tokens *tokens = &engine->search.tokens;
  tokens_add_records(tokens, tokens, channel->dictionary, channel->setup.dictionary_size);
  tokens->given = tokens->count;
}

void engine_recover(struct engine *engine, enum kraken_outcome outcome) {
  engine->executor.inside =
      coroutine_prepare(engine->stack + ENGINE_STACK_BYTES, abandon_batch, engine);
  engine_finish_run(engine, outcome);
}
