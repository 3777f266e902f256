// A multi-armed bandit chooses between ways of mutating, by what each has lately yielded for the
// time that it took.
#pragma once

#include "engine/random.h"

enum { BANDIT_MAX_ARMS = 32, BANDIT_FIND = 1024 }; // the reward for a new edge

// An arm is one of the choices. This holds what it has earned and cost.
struct arm {
  uint64_t reward, cost_ns, uses;
};

// The bandit picks an arm by drawing one of its tickets.
struct bandit {
  uint32_t count;
  struct arm arms[BANDIT_MAX_ARMS];
  uint8_t tickets[512]; // every arm has at least one
};

// This hands out the tickets anew, so that an arm's share of the time follows the square of its
// yield. It also lets old results fade.
void bandit_refresh(struct bandit *bandit);

// This returns an arm's yield, on a scale where the mean of all arms is BANDIT_FIND.
uint32_t bandit_relative_yield(const struct bandit *bandit, uint32_t arm);

// This returns a random arm, by the current shares.
static inline uint32_t bandit_pick(const struct bandit *bandit, struct rng *rng) {
  return bandit->tickets[rng_below(rng, sizeof bandit->tickets)];
}

// This adds a result to an arm. The shares change only at the next refresh.
static inline void bandit_update(struct bandit *bandit, uint32_t arm, struct arm result) {
  bandit->arms[arm].reward += result.reward;
  bandit->arms[arm].cost_ns += result.cost_ns;
  bandit->arms[arm].uses += result.uses;
}
