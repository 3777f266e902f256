// The options stage fuzzes an input's command line: its list of options, the value of one of them,
// or the second file that one names. A job changes either one of those or the input file.
#pragma once

#include "engine/mutate_options.h"
#include "engine/piece_search.h"

// These are the things that a job can be spent on. Each gets time by what it has yielded.
enum option_arm { ARM_INPUT_FILE, ARM_OPTION_LIST, ARM_OPTION_VALUE, ARM_SECOND_FILE, OPTION_ARMS };

// This is what the stage remembers from job to job.
struct options {
  struct bandit yields;
  enum option_arm arm; // what the current job is spent on
  struct piece_search values, second_files;
  struct option_record records[KRAKEN_MAX_OPTIONS];
  uint8_t reads_file[KRAKEN_MAX_ENTRIES]; // an `enum answer` for each entry
  struct option_mutation list;
};

// This sets up a zeroed state.
void options_init(struct options *state, uint32_t without);

// This makes the input file the job's input, until the stage chooses another part.
void options_begin_job(struct job *job, struct focus *focus);

// This stage applies if the campaign fuzzes options, and it is not the input file's turn.
bool stage_options(struct options *state, const struct job *job);

// This credits the result of a whole job to what the job was spent on.
void options_learn(struct options *state, struct arm result);
