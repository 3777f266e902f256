// Decides when to check a rewound run against a fork, and when to give rewinding up.
#pragma once

#include "protocol.h"

#include <stdbool.h>

struct audit {
  uint64_t runs, next_check;
  // Each rises with good news and falls with bad, and rewinding ends when one is used up.
  int32_t thrift, agreement, speed;
  enum kraken_fallback fallback;
};

void audit_begin(struct audit *audit);

// For a run that reached its exit. Returns whether a check is due.
bool audit_count_run(struct audit *audit);

// For a run that had to be made again in a fork. `cause` is the fallback that many would lead to.
void audit_count_redo(struct audit *audit, enum kraken_fallback cause, bool lost_child);

void audit_count_check(struct audit *audit, bool agreed);
void audit_count_race(struct audit *audit, bool rewind_won);
