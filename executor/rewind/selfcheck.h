// The self-check decides when to compare a rewound run with a fork, and when to stop rewinding.
#pragma once

#include "protocol.h"

#include <stdbool.h>

// This holds how well rewinding has worked for this target.
struct selfcheck {
  uint64_t runs, next_check;
  // Each score rises with a success and falls with a failure. Rewinding ends when one reaches 0.
  int32_t redo_budget, agreement, speed;
  enum kraken_fallback fallback;
};

// This sets the scores to their starting values.
void selfcheck_begin(struct selfcheck *selfcheck);

// This counts a run that reached its exit, and returns whether a check is due.
bool selfcheck_count_run(struct selfcheck *selfcheck);

// This counts a run that had to be made again in a fork. Many would lead to the fallback `cause`.
void selfcheck_count_redo(struct selfcheck *selfcheck, enum kraken_fallback cause, bool lost_child);

// This counts a comparison of a rewound run's coverage with a fork's.
void selfcheck_count_check(struct selfcheck *selfcheck, bool agreed);

// This counts a comparison of a rewound run's time with a fork's.
void selfcheck_count_timing(struct selfcheck *selfcheck, bool rewind_was_faster);
