// This is a small, fast random generator: a Weyl sequence through a folded 128-bit product.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// This is the state of a generator. Any value is valid, so a seed can be stored as it is.
struct rng {
  uint64_t state;
};

// This returns 64 random bits.
static inline uint64_t rng_next(struct rng *rng) {
  rng->state += 0x9e3779b97f4a7c15U;
  __uint128_t product = (__uint128_t)rng->state * (rng->state ^ 0xd1b54a32d192ed03U);
  return (uint64_t)(product >> 64) ^ (uint64_t)product;
}

// This returns a number in [0, limit), or 0 if the limit is 0.
static inline uint32_t rng_below(struct rng *rng, uint32_t limit) {
  return (uint32_t)((rng_next(rng) >> 32) * limit >> 32);
}

// This returns true once in `count` calls, on average.
static inline bool rng_one_in(struct rng *rng, uint32_t count) {
  return rng_below(rng, count) == 0;
}
