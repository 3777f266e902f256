// This is the fuzzing loop as runners see it: ask for an input, run it, and say what happened.
//
// The loop is a coroutine whose stack and state are in shared memory. When a run kills its process,
// the next child of the forkserver resumes the loop at the same place, so search code is plain
// sequential code that sees a crash as a return value. The loop has no globals and calls nothing in
// libc, so the target's hooks and sanitizers never see it.
//
// The calls go one way: engine.c > search.c > stage_*.c > evaluate.c > faults.c > coverage.c.
#pragma once

#include "engine/search.h"

enum { ENGINE_STACK_BYTES = 1 << 18 };

// The engine owns the parts of the loop. Only runners see it whole: each part is given pointers to
// those that it uses. A program that a run starts maps it at another address, and follows none.
struct engine {
  struct dispatcher dispatcher;
  struct kraken_stage_stats no_stage; // counts the runs of a measuring batch
  struct crash_state crash;
  struct evaluator evaluator;
  struct search search;
  struct cmp_trace cmp_trace;
  struct faults faults;
  struct coverage coverage;
  bool knows_module[KRAKEN_MAX_MODULES];
  _Alignas(16) uint8_t stack[ENGINE_STACK_BYTES];
};

// This connects the parts of `engine`, which must be zeroed shared memory.
void engine_init(struct engine *engine, struct kraken_channel *channel,
                 const struct kraken_shared_corpus *shared_corpus, uint64_t ns_per_tick);

// The forkserver calls this when the worker has asked for a batch.
static inline void engine_begin_batch(struct engine *engine) {
  engine->dispatcher.phase = ENGINE_READY;
}

// This returns the next run to make, or null at the end of the batch.
static inline const struct run *engine_next(struct engine *engine) {
  struct dispatcher *dispatcher = &engine->dispatcher;
  dispatcher->phase = ENGINE_SEARCHING;
  coroutine_switch(&dispatcher->outside, dispatcher->inside);
  dispatcher->phase = dispatcher->next_phase; // only now could another process resume the coroutine
  return dispatcher->phase == ENGINE_WAITING ? &dispatcher->run : NULL;
}

// A runner calls this to say how the current run ended.
static inline void engine_finish_run(struct engine *engine, enum kraken_outcome outcome) {
  engine->dispatcher.outcome = outcome;
  engine->dispatcher.phase = ENGINE_READY;
}

// A runner calls this before it makes the current run again. It restarts the time limit.
static inline void engine_discard_run(struct engine *engine) {
  coverage_discard(&engine->coverage);
  coverage_clear_regions(&engine->coverage);
  crash_state_clear(&engine->crash);
  if (engine->dispatcher.run.traced)
    cmp_trace_begin(&engine->cmp_trace, engine->cmp_trace.mode);
  engine->dispatcher.channel->watch.sequence += 2;
}

// A runner calls this if a process died inside engine_next, as when another thread of the target
// crashed. The next call of engine_next blames the last input, and ends the batch.
void engine_recover(struct engine *engine, enum kraken_outcome outcome);
