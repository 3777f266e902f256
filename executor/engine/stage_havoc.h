// The havoc stage runs random stacks of mutations of the job's input. It does most of the fuzzing.
#pragma once

#include "engine/job.h"
#include "engine/sparse_scan.h"

// The stage needs state only for a coverage map that is too large to scan after each run.
struct havoc {
  struct sparse_scan sparse_scan;
};

// This stage applies to every job.
bool stage_havoc(struct havoc *state, const struct job *job);

// This stage is havoc that also fixes each mutant's checksums. It applies to some of the jobs, by
// its yield, once a checksum has been found.
bool stage_checksums(struct checksums *state, const struct job *job);
