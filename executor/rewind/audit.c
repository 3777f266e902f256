#include "rewind/audit.h"

enum {
  // Checks start often, and thin out until they take about a hundredth of the time.
  LONGEST_INTERVAL = 2048,
  // In forks saved. Much can be banked, so that a spell of crashes does not end rewinding.
  FIRST_THRIFT = 64,
  MOST_THRIFT = 1 << 16,
  COST_OF_CHILD = 3,
  // Three disagreements close together are too many. A lone one may be the target's own chance.
  MOST_AGREEMENT = 24,
  COST_OF_DISAGREEING = 10,
  FIRST_SPEED = 16,
  MOST_SPEED = 64,
};

static void adjust(struct audit *audit, int32_t *score, int32_t change, int32_t most,
                   enum kraken_fallback cause) {
  *score = *score + change > most ? most : *score + change;
  if (*score <= 0 && !audit->fallback)
    audit->fallback = cause;
}

void audit_begin(struct audit *audit) {
  *audit = (struct audit){
      .next_check = 2, .thrift = FIRST_THRIFT, .agreement = MOST_AGREEMENT, .speed = FIRST_SPEED};
}

bool audit_count_run(struct audit *audit) {
  audit->thrift += audit->thrift < MOST_THRIFT;
  return ++audit->runs >= audit->next_check;
}

void audit_count_redo(struct audit *audit, enum kraken_fallback cause, bool lost_child) {
  adjust(audit, &audit->thrift, -1 - lost_child * COST_OF_CHILD, MOST_THRIFT, cause);
}

void audit_count_check(struct audit *audit, bool agreed) {
  adjust(audit, &audit->agreement, agreed ? 1 : -COST_OF_DISAGREEING, MOST_AGREEMENT,
         KRAKEN_FALLBACK_DISAGREED);
  // While there is doubt, every run is checked.
  uint64_t interval = audit->agreement < MOST_AGREEMENT ? 0 : audit->runs / 8;
  audit->next_check = audit->runs + 1 + (interval < LONGEST_INTERVAL ? interval : LONGEST_INTERVAL);
}

void audit_count_race(struct audit *audit, bool rewind_won) {
  adjust(audit, &audit->speed, rewind_won ? 1 : -1, MOST_SPEED, KRAKEN_FALLBACK_NO_FASTER);
}
