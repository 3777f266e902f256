// Input-to-state replacement: where one operand of a comparison can be seen in the input, puts the
// other in its place. Goals that no input has met, and that have seldom been tried, come first.
#pragma once

#include "engine/engine.h"

// Leaves the tracer's log filled. It may take a few times `budget_ns`.
void study(struct engine *engine, struct mutation *m, struct bytes seed, uint32_t budget_ns);
