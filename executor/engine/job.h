// One job: a few milliseconds of fuzzing one input.
#pragma once

#include "engine/engine.h"

void job_init(struct search *search, uint32_t without);

// `entry` is the seed's place in the arena, or KRAKEN_NONE.
void job_run(struct engine *engine, struct bytes seed, uint32_t entry, uint32_t budget_ns);
