// The value profile: rewards inputs for bringing the operands of a comparison closer together.
//
// It solves comparisons whose operand is computed from the input, not copied from it. The inputs on
// the way stay in the engine, so the corpus gets only the one that reaches new code.
#pragma once

#include "engine/engine.h"

void climb(struct engine *engine, struct mutation *m, struct bytes seed, uint32_t budget_ns);
