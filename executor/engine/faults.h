// Runs that crashed, hung or used too much memory: all are counted, and the unseen are reported.
#pragma once

#include "engine/engine.h"

// Deals with the run that just ended in `outcome`, and leaves the counters clear. Returns true if
// it timed out on a path that makes a second, patient try worth its time.
bool faults_handle(struct engine *engine, enum kraken_outcome outcome);

// Tells the worker, once for each place, that a harness is exiting with the evidence's stack.
void faults_note_exit(struct engine *engine);

// Whether the crash in the evidence has been hit so often that it need only be counted.
bool faults_is_familiar(struct engine *engine);
