// Chooses between ways of mutating, by what each has lately yielded for the time that it took.
#pragma once

#include "engine/random.h"

enum { BANDIT_MAX_ARMS = 32, BANDIT_FIND = 1024 }; // the reward for a new edge

struct arm {
  uint64_t reward, cost_ns, uses;
};

struct bandit {
  uint32_t count;
  struct arm arms[BANDIT_MAX_ARMS];
  uint8_t tickets[512]; // every arm has at least one
};

// Hands out the tickets anew, so that an arm's share of the time follows the square of its merit.
// It lets old results fade.
void bandit_refresh(struct bandit *bandit);

// An arm's yield, where the mean of all arms is BANDIT_FIND.
uint32_t bandit_merit(const struct bandit *bandit, uint32_t arm);

static inline uint32_t bandit_pick(const struct bandit *bandit, struct rng *rng) {
  return bandit->tickets[rng_below(rng, sizeof bandit->tickets)];
}

static inline void bandit_pay(struct bandit *bandit, uint32_t arm, struct arm result) {
  bandit->arms[arm].reward += result.reward;
  bandit->arms[arm].cost_ns += result.cost_ns;
  bandit->arms[arm].uses += result.uses;
}
