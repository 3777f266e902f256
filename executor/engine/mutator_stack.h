// This file stacks random mutators on an input, and learns which ones and how many lead to finds.
#pragma once

#include "engine/bandit.h"
#include "engine/mutation.h"

enum { STACK_DEPTHS = 4, LONGEST_MUTATION_STACK = 1 << (STACK_DEPTHS - 1) };

// A mutation stack records how one input was made.
struct mutation_stack {
  uint32_t depth; // there were 1 << depth steps
  uint8_t mutators[LONGEST_MUTATION_STACK];
  struct bytes token; // the last one that was inserted
};

// The weights say how often each mutator, and each depth of stack, is chosen.
struct mutator_weights {
  uint32_t without; // the techniques that are turned off
  struct bandit mutators, depths;
};

// This gives every mutator and every depth the same weight.
void mutator_weights_init(struct mutator_weights *weights);

// This credits the mutators and the depth of a stack with the result of its run.
void mutator_weights_update(struct mutator_weights *weights, const struct mutation_stack *stack,
                            struct arm result);

// This recomputes the weights from the results so far.
void mutator_weights_refresh(struct mutator_weights *weights);

// This applies `1 << depth` mutators to `m`, and lists them in `stack`. `depth` is less than
// STACK_DEPTHS.
void mutate_stacked(const struct mutator_weights *weights, struct mutation *m, uint32_t depth,
                    struct mutation_stack *stack);
