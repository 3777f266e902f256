// Runs inputs, decides what they are worth, and puts finds in the outbox.
#pragma once

#include "engine/engine.h"

// Reports the input if it is a find or an unseen fault. Returns whether it ran to its end.
bool judge(struct engine *engine, struct bytes input);

// Likewise, with the tracer listening.
bool judge_traced(struct engine *engine, struct bytes input, enum trace_mode mode);

// Reports the input as a smaller stand-in for an entry, if it has the shrinker's features.
void judge_successor(struct engine *engine, struct bytes input, uint32_t entry);

// These two report faults only. The first looks at the hot lines, and says if they hold news.
bool skim(struct engine *engine, struct bytes input);
uint64_t path_of(struct engine *engine, struct bytes input); // a hash of all its features

// Runs the input twice, and tallies how far the two runs differ.
void probe_stability(struct engine *engine, struct bytes input);
