// This file turns the arms' results into shares of the tickets.
#include "engine/bandit.h"

enum {
  // Each arm is taken to have had so many finds at the mean rate, so that luck moves it little.
  PRIOR = 2 * BANDIT_FIND,
  PRIOR_USES = 256,
  MEMORY_PER_ARM = 24 * BANDIT_FIND, // all results are halved when rewards reach this
  WIDEST_RATIO = 8,                  // between an arm and the mean
};

static const uint64_t longest_memory_ns = (uint64_t)1 << 42; // over an hour

static struct arm total_of(const struct bandit *bandit) {
  struct arm total = {0, 1, 1};
  for (uint32_t i = 0; i < bandit->count; i++) {
    total.reward += bandit->arms[i].reward;
    total.uses += bandit->arms[i].uses;
    total.cost_ns += bandit->arms[i].cost_ns;
  }
  return total;
}

static uint32_t relative_yield(struct arm arm, struct arm total) {
  uint64_t expected = total.reward * ((arm.cost_ns << 16) / total.cost_ns) >> 16;
  uint64_t yield = (arm.reward + PRIOR) * BANDIT_FIND / (expected + PRIOR);
  if (yield < BANDIT_FIND / WIDEST_RATIO)
    return BANDIT_FIND / WIDEST_RATIO;
  return yield > BANDIT_FIND * WIDEST_RATIO ? BANDIT_FIND * WIDEST_RATIO : (uint32_t)yield;
}

uint32_t bandit_relative_yield(const struct bandit *bandit, uint32_t arm) {
  return relative_yield(bandit->arms[arm], total_of(bandit));
}

void bandit_refresh(struct bandit *bandit) {
  struct arm total = total_of(bandit);
  uint64_t ends[BANDIT_MAX_ARMS], sum = 0, mean_ns = total.cost_ns / total.uses + 1;
  for (uint32_t i = 0; i < bandit->count; i++) {
    uint64_t yield = relative_yield(bandit->arms[i], total);
    uint64_t own_ns =
        (bandit->arms[i].cost_ns + PRIOR_USES * mean_ns) / (bandit->arms[i].uses + PRIOR_USES);
    ends[i] = sum += yield * yield * mean_ns / (own_ns + mean_ns / WIDEST_RATIO + 1) + 1;
  }
  bool fade = total.reward > MEMORY_PER_ARM * bandit->count || total.cost_ns > longest_memory_ns;
  uint32_t spare = sizeof bandit->tickets - bandit->count, ticket = 0;
  for (uint32_t i = 0; i < bandit->count; i++) {
    for (uint64_t end = i + 1 + ends[i] * spare / sum; ticket < end; ticket++)
      bandit->tickets[ticket] = (uint8_t)i;
    bandit->arms[i].reward >>= fade;
    bandit->arms[i].cost_ns >>= fade;
    bandit->arms[i].uses >>= fade;
  }
}
