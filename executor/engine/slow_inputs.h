// This file keeps slow inputs from taking most of the time.
//
// It learns which values of which bytes make a mutant slow, as a size in a header or the cause of a
// hang does. Mutants with those values are then seldom run. And an entry whose job has run over its
// time is left out of later jobs, until it has made up for that.
#pragma once

#include "engine/dispatch.h"

// This is what the values of one byte of the input have done to the time of a run.
struct slow_byte {
  uint32_t offset;
  uint16_t slow_values, quick_values;
  uint64_t blamed_ns;   // when the table is full, the byte with the least makes way
  uint8_t strikes[256]; // for each value, how many runs in a row were slow; or else QUICK_VALUE
};

// This holds the bytes that are known to make runs slow.
struct slow_bytes {
  uint32_t count;
  struct slow_byte items[16];
};

// This holds all that has been learnt about slow inputs.
struct slow_inputs {
  uint32_t usual_ns;      // the median cost of a run of the scheduled entries
  uint32_t slow_ns;       // a mutant that costs more than this is slow, in the current job
  uint64_t next_trial_ns; // when a mutant that is likely to be slow may next be run
  bool is_trial;          // the current mutant is one
  struct slow_bytes bytes;
  uint8_t owed_jobs[KRAKEN_MAX_ENTRIES];
};

// This is called before a job on an input whose runs cost `cost_ns`. It returns false if the job is
// to be left out. `entry` may be KRAKEN_NONE.
bool slow_inputs_begin_job(struct slow_inputs *slow, uint32_t entry, uint32_t cost_ns);

// This notes how long the main stage of an entry's job took.
void slow_inputs_end_job(struct slow_inputs *slow, uint32_t entry, uint64_t spent_ns,
                         uint32_t budget_ns);

// These are the parts of the next two functions that most runs do not need.
bool slow_bytes_allow(struct slow_inputs *slow, struct dispatcher *dispatcher, struct bytes parent,
                      struct bytes mutant);
void slow_bytes_learn(struct slow_inputs *slow, const struct dispatcher *dispatcher,
                      struct bytes parent, struct bytes mutant);

// This returns whether a mutant is to be run.
static inline bool slow_inputs_allow(struct slow_inputs *slow, struct dispatcher *dispatcher,
                                     struct bytes parent, struct bytes mutant) {
  return !slow->bytes.count || slow_bytes_allow(slow, dispatcher, parent, mutant);
}

// This learns from the run of a mutant that has just ended.
static inline void slow_inputs_learn(struct slow_inputs *slow, const struct dispatcher *dispatcher,
                                     struct bytes parent, struct bytes mutant) {
  if (slow->bytes.count || dispatcher->last_ns > slow->slow_ns ||
      dispatcher->outcome >= KRAKEN_TIMED_OUT)
    slow_bytes_learn(slow, dispatcher, parent, mutant);
}
