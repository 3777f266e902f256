// Stacks random mutations, and learns which operators and how many of them pay.
#pragma once

#include "engine/bandit.h"
#include "engine/mutation.h"

enum { HAVOC_DEPTHS = 4, HAVOC_DEEPEST = 1 << (HAVOC_DEPTHS - 1) };

// How one input was made.
struct recipe {
  uint32_t depth; // there were 1 << depth steps
  uint8_t operators[HAVOC_DEEPEST];
  struct bytes token;
};

struct havoc {
  uint32_t without; // techniques
  struct bandit operators, depths;
};

void havoc_init(struct havoc *havoc, uint32_t without);
void havoc_refresh(struct havoc *havoc);

// `depth` is from 0 to HAVOC_DEPTHS - 1.
void havoc_mutate(const struct havoc *havoc, struct mutation *m, uint32_t depth,
                  struct recipe *recipe);

void havoc_pay(struct havoc *havoc, const struct recipe *recipe, struct arm result);
