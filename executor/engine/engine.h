// The fuzzing loop, as runners see it: ask for an input, run it, say what happened.
//
// The loop is a coroutine whose stack and state are in shared memory. When a run kills its process,
// the next child of the forkserver resumes the loop at the same place, so search code is plain
// sequential code that sees a crash as a return value. The loop has no globals and calls nothing in
// libc, so the target's hooks and sanitizers never see it.
#pragma once

#include "engine/bytes.h"
#include "engine/coroutine.h"
#include "engine/coverage.h"
#include "engine/search.h"
#include "protocol.h"

enum { ENGINE_STACK_BYTES = 1 << 18 };

enum engine_phase {
  ENGINE_IDLE,     // between batches
  ENGINE_READY,    // for a call of engine_next
  ENGINE_THINKING, // inside engine_next
  ENGINE_WAITING,  // for the outcome of a run
};

struct run {
  struct bytes input;
  bool traced;      // with comparisons reported
  bool fresh;       // in a process that has survived no crash
  bool is_mutation; // the input is for the harness's own mutator, as `struct custom` says
};

// A harness's own mutator and cross-over. They are the target's code, so runners call them.
struct custom {
  bool has_mutator, has_cross_over;
  bool crosses; // with `other`
  struct bytes other;
  uint32_t seed;
  struct mutation tools; // for LLVMFuzzerMutate
  struct rng rng;
  uint64_t size; // result, in `data`
  uint8_t data[KRAKEN_MAX_INPUT];
};

// Turns "run this input" into a function call, and keeps the time.
struct executor {
  struct kraken_channel *channel;
  void *inside, *outside; // where the coroutine and its caller left off
  enum engine_phase phase, next_phase;
  struct run run;
  enum kraken_outcome outcome;
  bool patient;    // runs get the time limit for hangs
  bool retrying;   // so does the current input
  bool repeatable; // time is counted in edge hits
  uint64_t now_ns;
  uint32_t last_ns;     // what the last run cost, the engine's own work included
  uint32_t base_ns;     // what a run costs besides its edge hits, when time is counted
  uint64_t last_tick;   // of the processor's time-stamp counter
  uint64_t ns_per_tick; // in units of 2^-20
};

// A find that waits in the outbox for its turn within the batch.
struct lead {
  struct bytes input;
  uint32_t job, find;
};

// What the batch has found, and whose children new finds are.
struct finds {
  uint64_t reward; // for all finds so far
  uint32_t job, parent;
  uint32_t count;
  uint32_t lead_count;
  struct lead leads[1024];
};

struct faults {
  uint64_t recheck_ns;   // spent on giving slow inputs a second try
  bool tainted;          // the running process has survived a crash, and may be the worse for it
  bool saves_throws;     // an exception has ended a run, so each throw's stack is now saved
  uint32_t false_alarms; // faults of tainted processes that fresh ones did not have
  uint32_t totals[KRAKEN_FAULT_KEYS]; // the hits of each row of the channel's `fault_counts`
  uint64_t functions[1024]; // a cache: a start, and in the lowest bit if it is instrumented
  // The edges that reported faults have taken.
  _Alignas(SCAN_LINE) uint8_t crash_edges[KRAKEN_MAX_EDGES];
  uint8_t timeout_edges[KRAKEN_MAX_EDGES];
  uint8_t suspect_edges[KRAKEN_MAX_EDGES];
};

struct paths {
  uint64_t count;
  uint8_t seen[1 << 20]; // a bit for each hash
};

// A crash signal that the target's own handler has taken, and has not returned from. The evidence
// has its stack, but no signal. If the handler jumps out, the program may be probing the processor
// and go on as normal, so only the way that the run ends tells whether this was a crash.
struct handled_signal {
  uint32_t signal;
  bool is_unexpected; // programs seldom cause such a signal on purpose
  bool was_left;      // the program has been seen outside the handler since
};

// The processes that the current run has started. The list wraps around.
struct children {
  uint32_t count;
  int32_t pids[16];
};

struct engine {
  struct executor executor;
  const struct kraken_arena *arena;
  struct rng rng;
  bool is_recording; // a lock on the evidence
  struct handled_signal handled;
  struct children children;
  struct kraken_evidence evidence; // written by a run as it dies
  struct finds finds;
  struct search search;
  struct faults faults;
  struct paths paths;
  struct custom custom;
  uint64_t next_probe_run;
  struct coverage coverage;
  bool knows_module[KRAKEN_MAX_MODULES];
  struct features news, all, discarded;
  uint8_t candidate[KRAKEN_MAX_INPUT];
  _Alignas(16) uint8_t stack[ENGINE_STACK_BYTES];
};

// `engine` is zeroed shared memory.
void engine_init(struct engine *engine, struct kraken_channel *channel,
                 const struct kraken_arena *arena, uint64_t ns_per_tick);

static inline void engine_begin_batch(struct engine *engine) {
  engine->executor.phase = ENGINE_READY;
}

// Returns the next run, or null at the end of the batch.
static inline const struct run *engine_next(struct engine *engine) {
  struct executor *executor = &engine->executor;
  executor->phase = ENGINE_THINKING;
  coroutine_switch(&executor->outside, executor->inside);
  executor->phase = executor->next_phase; // only now could another process resume the coroutine
  return executor->phase == ENGINE_WAITING ? &executor->run : NULL;
}

static inline void engine_finish_run(struct engine *engine, enum kraken_outcome outcome) {
  engine->executor.outcome = outcome;
  engine->executor.phase = ENGINE_READY;
}

static inline void engine_clear_evidence(struct engine *engine) {
  engine->evidence.signal = engine->evidence.stack_exhausted = engine->evidence.loop_count = 0;
  engine->evidence.frame_count = engine->evidence.object_count = engine->evidence.report_size = 0;
  engine->evidence.in_child = engine->evidence.was_killed = 0;
  engine->handled.signal = engine->children.count = engine->is_recording = 0;
}

// For a runner that is going to make the current run again. It restarts the time limit.
static inline void engine_discard_run(struct engine *engine) {
  coverage_collect_all(&engine->coverage, &engine->discarded);
  coverage_clear_regions(&engine->coverage);
  engine_clear_evidence(engine);
  if (engine->executor.run.traced)
    tracer_begin(&engine->search.tracer, engine->search.tracer.mode);
  engine->executor.channel->watch.clock += 2;
}

// For when a process died inside engine_next, as when another thread of the target crashed. The
// next call blames the last input, and ends the batch.
void engine_recover(struct engine *engine, enum kraken_outcome outcome);
