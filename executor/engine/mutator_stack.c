// This file picks mutators from the table in mutate.h, by their weights.
#include "engine/mutator_stack.h"

#include "engine/mutate.h"

// This table has a row for each mutator in mutate.h.
#define ROW(name, techniques) {mutate_##name, techniques},
static const struct {
  mutator *mutate;
  uint32_t techniques;
} mutators[] = {MUTATORS(ROW)};

_Static_assert(COUNT_OF(mutators) <= BANDIT_MAX_ARMS, "too many mutators");

void mutator_weights_init(struct mutator_weights *weights) {
  weights->mutators.count = COUNT_OF(mutators);
  weights->depths.count = STACK_DEPTHS;
  mutator_weights_refresh(weights);
}

void mutator_weights_refresh(struct mutator_weights *weights) {
  bandit_refresh(&weights->mutators);
  bandit_refresh(&weights->depths);
}

void mutate_stacked(const struct mutator_weights *weights, struct mutation *m, uint32_t depth,
                    struct mutation_stack *stack) {
  m->token.size = 0;
  for (uint32_t step = 0; step < 1U << depth;) {
    uint32_t pick = bandit_pick(&weights->mutators, m->rng);
    struct bytes token = m->token;
    if (!(mutators[pick].techniques & weights->without) && mutators[pick].mutate(m))
      stack->mutators[step++] = (uint8_t)pick;
    else
      m->token = token;
  }
  stack->depth = depth;
  stack->token = m->token;
}

void mutator_weights_update(struct mutator_weights *weights, const struct mutation_stack *stack,
                            struct arm result) {
  if (weights->without & KRAKEN_BANDITS)
    return;
  result.uses = 1;
  bandit_update(&weights->depths, stack->depth, result);
  // Each step takes an equal part of the reward and of the cost.
  struct arm share = {result.reward >> stack->depth, result.cost_ns >> stack->depth, 1};
  for (uint32_t step = 0; step < 1U << stack->depth; step++)
    bandit_update(&weights->mutators, stack->mutators[step], share);
}
