// One job: a few milliseconds of fuzzing one input.
#pragma once

#include "engine/engine.h"

void job_run(struct engine *engine, struct bytes seed, uint32_t budget_ns);
