// This file finds the comparisons that check checksums, and fixes inputs that fail them.
#pragma once

#include "engine/evaluate.h"
#include "engine/mutation.h"

// This says where in the input a checksum was stored, and which operand held it.
struct checksum_place {
  uint32_t at, side;
};

// This remembers, for each comparison site, where its checksum was last patched with success.
struct checksums {
  bool any_proven;
  struct checksum_place places[1 << CMP_SITE_BITS];
  uint8_t backup[KRAKEN_MAX_INPUT];
};

// This tests the likely sites in the comparison log, which must be that of `input`. It returns
// whether the input passes a known checksum.
bool checksums_detect(struct checksums *checksums, struct evaluator *evaluator, struct mutation *m,
                      struct bytes input);

// This evaluates the mutant, and then each version of it on the way to passing all known checksums.
void checksums_fix_and_evaluate(struct checksums *checksums, struct evaluator *evaluator,
                                struct mutation *m);
