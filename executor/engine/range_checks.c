// This file holds the table of range checks, which the target's comparisons update.
#include "engine/range_checks.h"

#include "runtime/abi.h"

// This returns null if the table is full.
static inline struct range_check *find_check(struct range_checks *checks, uint64_t id) {
  uint16_t *number = &checks->numbers[id * 0x9e3779b97f4a7c15U >> (64 - CHECK_ID_BITS)];
  uint32_t count = checks->count;
  if (!*number && count < COUNT_OF(checks->items))
    *number = (uint16_t)(checks->count = count + 1);
  return *number ? &checks->items[*number - 1] : NULL;
}

static inline void note_check(struct range_checks *checks, uint64_t id, uint64_t a, uint64_t b,
                              uint32_t shape) {
  struct range_check *check = find_check(checks, id);
  if (!check || check->reached == BOTH_SIDES)
    return;
  // The lower side is at this gap, and the upper side one further. Gaps wrap around.
  uint32_t spare = (64 - 8 * (shape % KRAKEN_COMPARE_CONSTANT)) % 64;
  int64_t gap = (int64_t)((a - b - !!(shape & KRAKEN_COMPARE_ABOVE)) << spare) >> spare;
  uint8_t sides = (gap == 0) | (gap == -1) << 1;
  checks->has_new_side |= (sides & ~check->reached) != 0;
  check->reached |= sides;
  bool wants_upper = check->reached == 1 || (!check->reached && gap < 0);
  gap = (int64_t)((uint64_t)gap + wants_upper);
  uint32_t made_count = checks->made_count;
  if (check->stamp != checks->stamp && made_count < COUNT_OF(checks->made)) {
    checks->made[made_count] = (uint16_t)(check - checks->items);
    checks->made_count = made_count + 1;
  } else if (gap_size(gap) >= gap_size(check->gap)) {
    return;
  }
  *check = (struct range_check){check->reached, (uint8_t)shape, checks->stamp, gap, a, b};
}

void range_checks_note(struct range_checks *checks, uint32_t site, uint64_t a, uint64_t b,
                       uint32_t shape) {
  if (!(shape & (KRAKEN_COMPARE_BELOW | KRAKEN_COMPARE_ABOVE)))
    return;
  note_check(checks, site, a, b, shape);
  if (shape & KRAKEN_COMPARE_SHIFTED)
    note_check(checks, ~(uint64_t)site, 0, b,
               (shape & ~KRAKEN_COMPARE_BELOW) | KRAKEN_COMPARE_ABOVE);
}
