// The dispatcher makes "run this input" a function call for the search, and keeps the time.
#pragma once

#include "engine/bytes.h"
#include "engine/compressed.h"
#include "engine/coroutine.h"
#include "engine/parts.h"
#include "protocol.h"

// A cost that is counted, not timed, is the same on a busy machine. Only its ratios matter.
enum { NS_PER_HIT = 4 };

// The phase says whose turn it is: the search's or the runner's.
enum engine_phase {
  ENGINE_IDLE,      // between batches
  ENGINE_READY,     // for a call of engine_next
  ENGINE_SEARCHING, // inside engine_next
  ENGINE_WAITING,   // for the outcome of a run
};

// A run is what the search asks of a runner.
struct run {
  struct bytes input;
  bool traced;      // the target is to report its comparisons
  bool fresh;       // the process must not have survived a crash
  bool is_mutation; // the input is for the harness's own mutator; see stage_custom_mutator.h
};

// The dispatcher passes runs out of the engine's coroutine, and their outcomes back in.
struct dispatcher {
  struct kraken_channel *channel;
  struct kraken_stage_stats *stage; // the row in which runs, finds and time are counted
  void *inside, *outside;           // where the coroutine and its caller left off
  enum engine_phase phase, next_phase;
  struct focus *focus; // if this is set, the stages' inputs are only a piece of each run's
  struct compressed_part *compressed; // if this is set, they are the content of this part
  struct run run;
  enum kraken_outcome outcome;
  bool long_timeout; // every run of this batch gets the time limit for hangs
  bool retrying;     // the current input gets that limit
  bool repeatable;   // time is counted in edge hits
  uint64_t now_ns;
  uint32_t last_ns;     // what the last run cost, the engine's own work included
  uint32_t base_ns;     // what a run costs besides its edge hits, when time is counted
  uint64_t last_tick;   // the processor's time-stamp counter, when time was last charged
  uint64_t ns_per_tick; // in units of 2^-20
};

// This reads the processor's time-stamp counter. The header for __rdtsc() is slow to compile.
static inline uint64_t cpu_ticks(void) { return __builtin_ia32_rdtsc(); }

// The search must stop when the batch has used up its runs, or has been cancelled.
static inline bool must_stop(const struct dispatcher *dispatcher) {
  const struct kraken_channel *channel = dispatcher->channel;
  return channel->stats.runs >= channel->batch.max_runs ||
         __atomic_load_n(&channel->batch.cancel, __ATOMIC_RELAXED);
}

// A stage may go on until `end_ns`, unless the search must stop.
static inline bool has_time(const struct dispatcher *dispatcher, uint64_t end_ns) {
  return dispatcher->now_ns < end_ns && !must_stop(dispatcher);
}

// This says whether the next run gets the time limit for hangs.
static inline bool has_long_timeout(const struct dispatcher *dispatcher) {
  return dispatcher->long_timeout || dispatcher->retrying;
}

// The coroutine calls this to give the runner its turn.
static inline void dispatch_yield(struct dispatcher *dispatcher, enum engine_phase phase) {
  dispatcher->next_phase = phase;
  coroutine_switch(&dispatcher->inside, dispatcher->outside);
}

// This adds to the runs of the batch and of the current stage, so that the two always agree.
static inline void dispatch_count_runs(struct dispatcher *dispatcher, int change) {
  dispatcher->channel->stats.runs += change;
  dispatcher->stage->runs += change;
}

// This has the runner make one run. The caller then collects the counters and charges the time.
static inline enum kraken_outcome dispatch_run(struct dispatcher *dispatcher, struct run run) {
  struct kraken_channel *channel = dispatcher->channel;
  if (dispatcher->compressed)
    run.input = compressed_pack(dispatcher->compressed, run.input);
  if (dispatcher->focus)
    run.input = focus_join(dispatcher->focus, run.input);
  dispatcher->run = run;
  dispatch_count_runs(dispatcher, 1);
  channel->watch.long_timeout = has_long_timeout(dispatcher);
  channel->watch.sequence |= 1;
  dispatch_yield(dispatcher, ENGINE_WAITING);
  channel->watch.sequence++;
  return dispatcher->outcome;
}

// This advances the engine's clock: by the time since the last call, or by the cost of `hits`.
static inline void dispatch_charge(struct dispatcher *dispatcher, uint64_t hits) {
  uint64_t cost = dispatcher->base_ns + hits * NS_PER_HIT;
  dispatcher->channel->stats.work += cost;
  if (!dispatcher->repeatable) {
    uint64_t tick = cpu_ticks();
    // Another processor's counter may lag.
    uint64_t ticks = tick > dispatcher->last_tick ? tick - dispatcher->last_tick : 0;
    cost = 1 + (ticks * dispatcher->ns_per_tick >> 20);
    dispatcher->last_tick = tick;
  }
  dispatcher->last_ns = cost > UINT32_MAX ? UINT32_MAX : (uint32_t)cost;
  dispatcher->now_ns += dispatcher->last_ns;
}
