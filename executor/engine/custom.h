// Fuzzing with a harness's own mutator.
#pragma once

#include "engine/engine.h"

void custom_fuzz(struct engine *engine, struct mutation *m, struct bytes seed, uint32_t budget_ns);

// LLVMFuzzerMutate. It is called from outside the coroutine, while that waits for a mutation.
uint32_t custom_assist(struct engine *engine, uint8_t *data, uint32_t size, uint32_t capacity);
