// This file blames slow runs on the bytes that were changed, and keeps the entries' debts of time.
#include "engine/slow_inputs.h"

enum {
  // A mutant is slow if it costs so many times its parent and the usual run, and this much at
  // least.
  SLOW_FACTOR = 16,
  LEAST_SLOW_NS = 200000,
  TIMEOUT_NS = 20000000, // stands for the cost of a timeout where time is counted
  BLAMED_BYTES = 4,      // the first so many changed bytes share the blame
  // One slow run may be the fault of another byte, or of a busy machine.
  STRIKES_TO_AVOID = 3,
  QUICK_VALUE = UINT8_MAX,
  // With so many slow values, and a fifth of those tried, a byte's other values are avoided too.
  SLOW_VALUES_OF_A_SIZE = 4,
  QUICK_VALUES_PER_SLOW = 4,
  TRIAL_SHARE = 32, // avoided mutants still get one part in so many of the time
  USUAL_RUNS_PER_JOB = 4,
  MOST_OWED_JOBS = 64,
};

bool slow_inputs_begin_job(struct slow_inputs *slow, uint32_t entry, uint32_t cost_ns) {
  // Equal steps up and down settle at the median.
  uint32_t usual = slow->usual_ns ? slow->usual_ns : cost_ns;
  slow->usual_ns = cost_ns > usual ? usual + min_u32(cost_ns - usual, usual / 16 + 1)
                                   : usual - min_u32(usual - cost_ns, usual / 16);
  uint32_t normal_ns = min_u32(max_u32(cost_ns, usual), UINT32_MAX / SLOW_FACTOR);
  slow->slow_ns = max_u32(LEAST_SLOW_NS, normal_ns * SLOW_FACTOR);
  if (entry == KRAKEN_NONE || !slow->owed_jobs[entry])
    return true;
  slow->owed_jobs[entry]--;
  return false;
}

void slow_inputs_end_job(struct slow_inputs *slow, uint32_t entry, uint64_t spent_ns,
                         uint32_t budget_ns) {
  // On a slow target, every job runs over its budget.
  uint64_t usual_ns = (uint64_t)slow->usual_ns * USUAL_RUNS_PER_JOB;
  uint64_t jobs = spent_ns / (usual_ns > budget_ns ? usual_ns : max_u32(1, budget_ns));
  if (entry != KRAKEN_NONE && jobs > 1)
    slow->owed_jobs[entry] = (uint8_t)(jobs > MOST_OWED_JOBS ? MOST_OWED_JOBS : jobs - 1);
}

static bool is_changed(struct bytes parent, struct bytes mutant, uint32_t offset) {
  return offset < mutant.size &&
         (offset >= parent.size || mutant.data[offset] != parent.data[offset]);
}

static bool is_avoided(const struct slow_byte *byte, uint8_t value) {
  bool is_size = byte->slow_values >= SLOW_VALUES_OF_A_SIZE &&
                 byte->slow_values * QUICK_VALUES_PER_SLOW >= byte->quick_values;
  return byte->strikes[value] != QUICK_VALUE &&
         (is_size || byte->strikes[value] >= STRIKES_TO_AVOID);
}

bool slow_bytes_allow(struct slow_inputs *slow, struct dispatcher *dispatcher, struct bytes parent,
                      struct bytes mutant) {
  slow->is_trial = false;
  for (uint32_t i = 0; i < slow->bytes.count; i++) {
    const struct slow_byte *byte = &slow->bytes.items[i];
    slow->is_trial |=
        is_changed(parent, mutant, byte->offset) && is_avoided(byte, mutant.data[byte->offset]);
  }
  if (!slow->is_trial || dispatcher->now_ns >= slow->next_trial_ns)
    return true;
  dispatch_charge(dispatcher, 0); // so that the job ends even if it runs nothing
  return false;
}

static void set_strikes(struct slow_byte *byte, uint8_t value, uint8_t strikes) {
  uint8_t old = byte->strikes[value];
  byte->quick_values += (strikes == QUICK_VALUE) - (old == QUICK_VALUE);
  byte->slow_values += (strikes != QUICK_VALUE) - (old && old != QUICK_VALUE);
  byte->strikes[value] = strikes;
}

static struct slow_byte *byte_at(struct slow_bytes *bytes, uint32_t offset) {
  struct slow_byte *least = bytes->items;
  for (struct slow_byte *byte = bytes->items; byte < bytes->items + bytes->count; byte++) {
    if (byte->offset == offset)
      return byte;
    least = byte->blamed_ns < least->blamed_ns ? byte : least;
  }
  if (bytes->count < COUNT_OF(bytes->items))
    least = &bytes->items[bytes->count++];
  for (uint32_t i = 0; i < bytes->count; i++)
    bytes->items[i].blamed_ns -= bytes->items[i].blamed_ns / 256;
  bytes_fill(least, 0, sizeof *least);
  least->offset = offset;
  return least;
}

static void blame(struct slow_byte *byte, uint8_t value, uint64_t cost_ns) {
  uint32_t before = byte->strikes[value] == QUICK_VALUE ? 0 : byte->strikes[value];
  set_strikes(byte, value, (uint8_t)min_u32(STRIKES_TO_AVOID, before + 1));
  byte->blamed_ns += cost_ns;
}

void slow_bytes_learn(struct slow_inputs *slow, const struct dispatcher *dispatcher,
                      struct bytes parent, struct bytes mutant) {
  bool has_passed_limit = dispatcher->outcome >= KRAKEN_TIMED_OUT;
  uint64_t cost_ns = max_u32(dispatcher->last_ns, has_passed_limit ? TIMEOUT_NS : 0);
  bool is_slow = has_passed_limit || cost_ns > slow->slow_ns;
  if (dispatcher->outcome == KRAKEN_CRASHED)
    return;
  for (uint32_t i = 0; !is_slow && i < slow->bytes.count; i++) {
    struct slow_byte *byte = &slow->bytes.items[i];
    if (is_changed(parent, mutant, byte->offset))
      set_strikes(byte, mutant.data[byte->offset], QUICK_VALUE);
  }
  if (is_slow && slow->is_trial)
    slow->next_trial_ns = dispatcher->now_ns + cost_ns * TRIAL_SHARE;
  for (uint32_t at = 0, count = 0; is_slow && at < mutant.size && count < BLAMED_BYTES; at++)
    if (is_changed(parent, mutant, at)) {
      blame(byte_at(&slow->bytes, at), mutant.data[at], cost_ns);
      count++;
    }
}
