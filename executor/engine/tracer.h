// Hears of the target's comparisons while the gate is open. Any of its threads may call at once.
#pragma once

#include "engine/comparisons.h"
#include "engine/random.h"

enum { TRACER_SITE_BITS = 16, TRACER_GOAL_BITS = 18 };

enum trace_mode {
  TRACE_ALL,       // fills `log`
  TRACE_CHECKSUMS, // fills `failures`, with unequal comparisons at sites that have some `trust`
  TRACE_CLOSENESS, // raises `closest`
};

struct site {
  uint32_t stamp, count; // how many different comparisons the run with this stamp made here
  bool unequal;          // whether any of them came out so
  struct bytes cases;
};

struct tracer {
  enum trace_mode mode;
  uint32_t stamp;
  struct comparisons log, failures;
  uint32_t passes; // equal comparisons at trusted sites
  struct site sites[1 << TRACER_SITE_BITS];
  uint32_t repeats[1 << 14];
  uint8_t trust[1 << TRACER_SITE_BITS];
  // A goal is a site and a value to make it see. This counts the tries at each.
  uint8_t tries[1 << TRACER_GOAL_BITS];
  uint8_t closest[1 << TRACER_GOAL_BITS];
  uint32_t watched;      // a goal
  bool held;             // whether the run came as close to that as any has
  uint32_t closer_count; // how often the run came closer to a goal
  uint32_t closer[8];    // a ring of the latest such goals
};

static inline uint32_t site_index(uint32_t site) {
  return site * 0x9e3779b1U >> (32 - TRACER_SITE_BITS);
}

static inline uint32_t goal_index(uint32_t site, uint64_t wanted) {
  return (uint32_t)(hash_mix(hash_mix(1, site), wanted) >> (64 - TRACER_GOAL_BITS));
}

// The chance of another try falls with the square of the tries so far.
static inline bool is_due(uint32_t tries, struct rng *rng) {
  return !tries || rng_below(rng, 16 + tries * tries) < 16;
}

static inline void count_try(uint8_t *tries, bool made) { *tries += made && *tries < UINT8_MAX; }

void tracer_begin(struct tracer *tracer, enum trace_mode mode);

// The hooks of runtime/abi.h; `context` is the tracer.
void tracer_integers(void *context, uint32_t site, uint64_t a, uint64_t b, uint32_t shape);
void tracer_cases(void *context, uint32_t site, uint64_t value, const uint64_t *cases);
void tracer_buffers(void *context, uint32_t site, const uint8_t *a, size_t a_limit,
                    const uint8_t *b, size_t b_limit, uint32_t kind);
