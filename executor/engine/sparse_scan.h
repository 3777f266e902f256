// The sparse scan keeps a run cheap in a program with very many edges.
//
// After a run, only the active lines of the map are scanned: those that this job has been seen to
// touch. The whole map is scanned once for many runs. If that shows a new edge, those runs are made
// again to find its input. A new hit count for a known edge is missed that once.
#pragma once

#include "engine/evaluate.h"
#include "engine/mutator_stack.h"

// This holds the inputs that have run since the whole map was last scanned.
struct sparse_scan {
  uint32_t count, limit, pool_size;
  struct recent_run {
    struct bytes input;
    struct mutation_stack stack;
  } recent[256];
  uint8_t pool[2 * KRAKEN_MAX_INPUT];
};

// This begins a job. It returns false if the map is small enough to be scanned whole.
bool sparse_scan_begin(struct sparse_scan *scan, struct coverage *coverage);

// This runs an input. It returns how many of `recent` the caller must run again before its next
// call, because one of them had a new feature.
uint32_t sparse_scan_run(struct sparse_scan *scan, struct evaluator *evaluator, struct bytes input,
                         const struct mutation_stack *stack);

// This scans the whole map, and returns a count as sparse_scan_run does.
uint32_t sparse_scan_flush(struct sparse_scan *scan, struct evaluator *evaluator);
