// The evaluator runs inputs for the stages, and saves those with new coverage in the channel.
#pragma once

#include "engine/cmp_trace.h"
#include "engine/faults.h"
#include "engine/sanitizer_queue.h"

// A pending find is in the channel already, and waits for a job of its own within the batch.
struct pending_find {
  struct bytes input;
  uint32_t job, find;
  uint32_t cost_ns;
};

// This is what the batch has found, and where the next find will have come from.
struct finds {
  uint64_t reward; // for all finds since the engine started
  uint32_t job, parent;
  uint32_t count;
  uint32_t pending_count;
  struct pending_find pending[1024];
};

// A run meets the trim target if its input is small enough, and it has all of these features.
struct trim_target {
  const uint32_t *features;
  uint32_t feature_count;
  uint32_t below; // the size to get under, or 0 if there is no target
  bool is_met;    // by the last run
};

// The evaluator holds what is needed to run an input and to learn from the run.
struct evaluator {
  struct dispatcher *dispatcher;
  struct coverage *coverage;
  struct faults *faults;
  struct cmp_trace *cmp_trace;
  struct trim_target trim_target;
  struct finds finds;
  // If this is set, it is shown each run with new features first, of which `edges` are new edges.
  // It returns true if it has dealt with the run, which is then not saved as it is.
  bool (*screen)(struct evaluator *evaluator, void *context, uint32_t edges);
  void *screen_context;
  struct sanitizer_queue sanitizer_queue;
  struct features scratch[2]; // for evaluate.c alone; they hold nothing between its calls
};

// This forgets the last batch's finds, and whatever the target did since then.
void evaluate_begin_batch(struct evaluator *evaluator);

// This runs an input, and reports it if it is a find or a new fault. It returns whether the input
// ran to its end.
bool evaluate(struct evaluator *evaluator, struct bytes input);

// This does the same as `evaluate`, while the target reports its comparisons.
bool evaluate_traced(struct evaluator *evaluator, struct bytes input, enum trace_mode mode);

// This reports an input as the replacement for an entry, if it has the trim target's features.
void evaluate_replacement(struct evaluator *evaluator, struct bytes input, uint32_t entry);

// This runs an input once, and saves it as a find even if it has nothing new.
void evaluate_and_save(struct evaluator *evaluator, struct bytes input, bool is_traced);

// The functions below report faults, but no finds.

// This runs an input, and returns how many of its edges are new.
uint32_t evaluate_new_edges(struct evaluator *evaluator, struct bytes input);

// This runs an input, and returns whether the active lines of the map hold a new feature.
bool evaluate_sparse(struct evaluator *evaluator, struct bytes input);

// This runs an input, and returns a hash of all its features.
uint64_t evaluate_hash(struct evaluator *evaluator, struct bytes input);

// This runs an input twice, and adds to the batch's stats how far the two runs differ.
void evaluate_stability(struct evaluator *evaluator, struct bytes input);

// This reports the fault that ended the last run, which its caller dispatched.
void evaluate_fault(struct evaluator *evaluator);
