// This file keeps the three scores by which rewinding is given up.
#include "rewind/selfcheck.h"

enum {
  // Checks start often, and thin out until they take about a hundredth of the time.
  LONGEST_INTERVAL = 2048,
  // The redo budget counts forks saved. It can grow large, so that a burst of crashes does not end
  // rewinding.
  FIRST_REDO_BUDGET = 64,
  MOST_REDO_BUDGET = 1 << 16,
  COST_OF_CHILD = 3,
  // Three disagreements close together are too many. A lone one may be the target's own chance.
  MOST_AGREEMENT = 24,
  COST_OF_DISAGREEING = 10,
  FIRST_SPEED = 16,
  MOST_SPEED = 64,
};

static void adjust(struct selfcheck *selfcheck, int32_t *score, int32_t change, int32_t most,
                   enum kraken_fallback cause) {
  *score = *score + change > most ? most : *score + change;
  if (*score <= 0 && !selfcheck->fallback)
    selfcheck->fallback = cause;
}

void selfcheck_begin(struct selfcheck *selfcheck) {
  *selfcheck = (struct selfcheck){.next_check = 2,
                                  .redo_budget = FIRST_REDO_BUDGET,
                                  .agreement = MOST_AGREEMENT,
                                  .speed = FIRST_SPEED};
}

bool selfcheck_count_run(struct selfcheck *selfcheck) {
  selfcheck->redo_budget += selfcheck->redo_budget < MOST_REDO_BUDGET;
  return ++selfcheck->runs >= selfcheck->next_check;
}

void selfcheck_count_redo(struct selfcheck *selfcheck, enum kraken_fallback cause,
                          bool lost_child) {
  adjust(selfcheck, &selfcheck->redo_budget, -1 - lost_child * COST_OF_CHILD, MOST_REDO_BUDGET,
         cause);
}

void selfcheck_count_check(struct selfcheck *selfcheck, bool agreed) {
  adjust(selfcheck, &selfcheck->agreement, agreed ? 1 : -COST_OF_DISAGREEING, MOST_AGREEMENT,
         KRAKEN_FALLBACK_DISAGREED);
  // While there is doubt, every run is checked.
  uint64_t interval = selfcheck->agreement < MOST_AGREEMENT ? 0 : selfcheck->runs / 8;
  selfcheck->next_check =
      selfcheck->runs + 1 + (interval < LONGEST_INTERVAL ? interval : LONGEST_INTERVAL);
}

void selfcheck_count_timing(struct selfcheck *selfcheck, bool rewind_was_faster) {
  adjust(selfcheck, &selfcheck->speed, rewind_was_faster ? 1 : -1, MOST_SPEED,
         KRAKEN_FALLBACK_NO_FASTER);
}
