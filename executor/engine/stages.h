// This is the table of search stages. Each job goes through it from top to bottom.
#pragma once

#include "engine/checksums.h"
#include "engine/stage_boundaries.h"
#include "engine/stage_cmplog.h"
#include "engine/stage_compressed.h"
#include "engine/stage_custom_mutator.h"
#include "engine/stage_directed.h"
#include "engine/stage_havoc.h"
#include "engine/stage_messages.h"
#include "engine/stage_options.h"
#include "engine/stage_stability.h"
#include "engine/stage_trim.h"
#include "engine/stage_value_profile.h"

// A stage's kind says when it is called.
enum stage_kind {
  STAGE_MAIN,     // it spends the job's budget, so only the first one that applies is run
  STAGE_EXTRA,    // it has a budget of its own, and is skipped once a main stage has run
  STAGE_FINAL,    // it is called in every job
  STAGE_PERIODIC, // it is called between jobs, with the last scheduled input
};

// A row holds the stage's name, its kind, and the techniques that it depends on. The stage is
// `bool stage_NAME(struct NAME *state, const struct job *job)`, which returns false if it does not
// apply to the job. STAGE_NAMES in kraken_server/ipc/protocol.py lists the same names.
#define STAGES(X)                                                                                  \
  X(options, STAGE_MAIN, 0)                                                                        \
  X(messages, STAGE_MAIN, 0)                                                                       \
  X(custom_mutator, STAGE_MAIN, 0)                                                                 \
  X(directed, STAGE_MAIN, KRAKEN_COMPARISONS)                                                      \
  X(cmplog, STAGE_EXTRA, KRAKEN_COMPARISONS)                                                       \
  X(boundaries, STAGE_EXTRA, KRAKEN_BOUNDARIES | KRAKEN_COMPARISONS)                               \
  X(value_profile, STAGE_MAIN, KRAKEN_VALUE_PROFILE)                                               \
  X(compressed, STAGE_MAIN, KRAKEN_COMPRESSED)                                                     \
  X(checksums, STAGE_MAIN, KRAKEN_CHECKSUMS)                                                       \
  X(havoc, STAGE_MAIN, 0)                                                                          \
  X(trim, STAGE_FINAL, KRAKEN_TRIMMING)                                                            \
  X(stability, STAGE_PERIODIC, 0)

// This holds what each stage remembers from job to job. It starts as all zeros.
struct stage_states {
#define STATE(name, kind, techniques) struct name name;
  STAGES(STATE)
#undef STATE
};
