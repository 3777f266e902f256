// These mutators change an input's list of options. A name only ever comes from the worker's table
// or from the corpus, so they never add an option that the user has skipped.
#pragma once

#include "engine/mutation.h"
#include "engine/option_input.h"

enum { LONGEST_OPTION_VALUE = 255, MOST_OPTION_EDITS = 8 };

// This counts how often an option of the table was added, and how many of those runs timed out.
struct option_record {
  uint32_t uses, timeouts;
};

// This is a list of options that is being changed, and all that its mutators draw on.
struct option_mutation {
  struct parts parts; // it always has both files, even with no option
  struct mutation *m; // this gives random numbers, tokens and the corpus
  const struct kraken_option *table;
  uint32_t table_count;
  const struct option_record *records; // there is one for each row that starts an option
  uint32_t added_count;
  uint32_t added[MOST_OPTION_EDITS]; // the rows that start the options which were added
  uint32_t made_count;
  uint8_t made[MOST_OPTION_EDITS][KRAKEN_OPTION_BYTES + LONGEST_OPTION_VALUE];
};

// This makes a few random edits to the list.
void mutate_options(struct option_mutation *list);

// This returns a random number, as text, in `out`. That must have room for 16 bytes.
struct bytes option_number(struct rng *rng, uint8_t *out);

// This turns any bytes into a value that can be pasted into a shell, and that the target cannot
// take for another option. It returns the value's length, which is never 0.
uint32_t option_repair_value(uint8_t *value, uint32_t size, bool is_separate);
