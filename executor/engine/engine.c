// This is the coroutine's outer loop, which works through batches.
#include "engine/engine.h"

#include "engine/learnt.h"
#include "engine/probe.h"

// This runs the worker's inputs as they are.
static void measure(struct evaluator *evaluator) {
  struct dispatcher *dispatcher = evaluator->dispatcher;
  struct kraken_channel *channel = dispatcher->channel;
  for (uint32_t i = 0; i < channel->batch.job_count && !must_stop(dispatcher); i++) {
    struct kraken_job *job = &channel->jobs[i];
    evaluator->finds.job = i;
    evaluator->finds.parent = KRAKEN_NONE;
    struct bytes input = {channel->inputs + job->source, job->size};
    if (channel->batch.kind == KRAKEN_BATCH_PROBE)
      probe_input(evaluator, input);
    else
      evaluate(evaluator, input);
    job->outcome = dispatcher->outcome;
    job->is_done = true;
  }
}

static void fuzz(struct search *search, struct kraken_channel *channel) {
  if (!search->progress.runs)
    learnt_load(search, channel);
  search_fuzz_batch(search);
  learnt_save(search, channel);
}

static void serve_batches(void *argument) {
  struct engine *engine = argument;
  struct dispatcher *dispatcher = &engine->dispatcher;
  for (;;) {
    bool is_measuring = dispatcher->channel->batch.kind != KRAKEN_BATCH_FUZZ;
    dispatcher->last_tick = cpu_ticks();
    dispatcher->stage = &engine->no_stage;
    dispatcher->focus = NULL;
    dispatcher->long_timeout = is_measuring;
    evaluate_begin_batch(&engine->evaluator);
    if (is_measuring)
      measure(&engine->evaluator);
    else
      fuzz(&engine->search, dispatcher->channel);
    dispatch_yield(dispatcher, ENGINE_IDLE);
  }
}

static void abandon_batch(void *argument) {
  struct engine *engine = argument;
  struct dispatcher *dispatcher = &engine->dispatcher;
  dispatcher->retrying = false;
  if (dispatcher->outcome == KRAKEN_CRASHED)
    evaluate_fault(&engine->evaluator);
  dispatcher->channel->watch.sequence += dispatcher->channel->watch.sequence % 2;
  dispatch_yield(dispatcher, ENGINE_IDLE);
  serve_batches(engine);
}

void engine_init(struct engine *engine, struct kraken_channel *channel,
                 const struct kraken_shared_corpus *shared_corpus, uint64_t ns_per_tick) {
  engine->dispatcher = (struct dispatcher){
      .channel = channel,
      .inside = coroutine_prepare(engine->stack + ENGINE_STACK_BYTES, serve_batches, engine),
      .repeatable = channel->setup.repeatable,
      .ns_per_tick = ns_per_tick,
  };
  engine->coverage.scan = scan_fastest();
  engine->evaluator.dispatcher = engine->faults.dispatcher = &engine->dispatcher;
  engine->evaluator.coverage = engine->faults.coverage = &engine->coverage;
  engine->evaluator.cmp_trace = &engine->cmp_trace;
  engine->evaluator.faults = &engine->faults;
  engine->faults.crash = &engine->crash;
  search_init(&engine->search, &engine->evaluator, shared_corpus);
}

void engine_recover(struct engine *engine, enum kraken_outcome outcome) {
  engine->dispatcher.inside =
      coroutine_prepare(engine->stack + ENGINE_STACK_BYTES, abandon_batch, engine);
  engine_finish_run(engine, outcome);
}
