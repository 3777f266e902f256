// Makes the cost of a run follow the edges that it hits, in a program with very many.
//
// After a run only the hot lines of the map are scanned: those that this job has been seen to
// touch. The rest are swept once for a whole window of runs. A new edge there is found by running
// the window again; a new count of a known edge is missed that once.
#pragma once

#include "engine/engine.h"

// Begins a job. Returns false if the map is too small for this to pay.
bool window_open(struct engine *engine);

// Each returns how many of the window's items must be looked at again, before the next call.
uint32_t window_skim(struct engine *engine, struct bytes input, const struct recipe *recipe);
uint32_t window_sweep(struct engine *engine);
