// Running an input, from inside the coroutine.
#pragma once

#include "engine/engine.h"

#include <x86intrin.h>

// A cost that is counted, not timed, is the same on a busy machine. Only its ratios matter.
enum { NS_PER_HIT = 4 };

static inline bool must_stop(const struct executor *executor) {
  const struct kraken_channel *channel = executor->channel;
  return channel->tally.runs >= channel->batch.max_runs ||
         __atomic_load_n(&channel->batch.cancel, __ATOMIC_RELAXED);
}

static inline bool is_patient(const struct executor *executor) {
  return executor->patient || executor->retrying;
}

static inline void yield(struct executor *executor, enum engine_phase phase) {
  executor->next_phase = phase;
  coroutine_switch(&executor->inside, executor->outside);
}

// The caller collects the counters, and then calls `charge`.
static inline enum kraken_outcome execute(struct executor *executor, struct run run) {
  struct kraken_channel *channel = executor->channel;
  executor->run = run;
  channel->tally.runs++;
  channel->watch.patient = is_patient(executor);
  channel->watch.clock |= 1;
  yield(executor, ENGINE_WAITING);
  channel->watch.clock++;
  return executor->outcome;
}

static inline void charge(struct executor *executor, uint64_t hits) {
  uint64_t cost = executor->base_ns + hits * NS_PER_HIT;
  executor->channel->tally.work += cost;
  if (!executor->repeatable) {
    uint64_t tick = __rdtsc();
    // Another processor's counter may lag.
    uint64_t ticks = tick > executor->last_tick ? tick - executor->last_tick : 0;
    cost = 1 + (ticks * executor->ns_per_tick >> 20);
    executor->last_tick = tick;
  }
  executor->last_ns = cost > UINT32_MAX ? UINT32_MAX : (uint32_t)cost;
  executor->now_ns += executor->last_ns;
}
