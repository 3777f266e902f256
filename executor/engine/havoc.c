#include "engine/havoc.h"

#include "engine/mutate.h"

#define ROW(name, techniques) {mutate_##name, techniques},
static const struct {
  mutator *mutate;
  uint32_t techniques;
} operators[] = {MUTATORS(ROW)};

_Static_assert(COUNT_OF(operators) <= BANDIT_MAX_ARMS, "too many operators");

void havoc_init(struct havoc *havoc, uint32_t without) {
  havoc->without = without;
  havoc->operators.count = COUNT_OF(operators);
  havoc->depths.count = HAVOC_DEPTHS;
  havoc_refresh(havoc);
}

void havoc_refresh(struct havoc *havoc) {
  bandit_refresh(&havoc->operators);
  bandit_refresh(&havoc->depths);
}

void havoc_mutate(const struct havoc *havoc, struct mutation *m, uint32_t depth,
                  struct recipe *recipe) {
  m->token.size = 0;
  for (uint32_t step = 0; step < 1U << depth;) {
    uint32_t pick = bandit_pick(&havoc->operators, m->rng);
    struct bytes token = m->token;
    if (!(operators[pick].techniques & havoc->without) && operators[pick].mutate(m))
      recipe->operators[step++] = (uint8_t)pick;
    else
      m->token = token;
  }
  recipe->depth = depth;
  recipe->token = m->token;
}

void havoc_pay(struct havoc *havoc, const struct recipe *recipe, struct arm result) {
  if (havoc->without & KRAKEN_BANDITS)
    return;
  result.uses = 1;
  bandit_pay(&havoc->depths, recipe->depth, result);
  // Each step takes an equal part of the reward and of the cost.
  struct arm share = {result.reward >> recipe->depth, result.cost_ns >> recipe->depth, 1};
  for (uint32_t step = 0; step < 1U << recipe->depth; step++)
    bandit_pay(&havoc->operators, recipe->operators[step], share);
}
