// The maps that the target writes, and the ways to read them.
#pragma once

#include "engine/scan.h"
#include "protocol.h"
#include "runtime/abi.h"

#include <stdbool.h>

struct features {
  uint32_t count;
  uint32_t items[KRAKEN_MAX_EDGES];
};

struct coverage {
  _Alignas(KRAKEN_PAGE) uint8_t counters[KRAKEN_MAX_EDGES];
  uint8_t region_flags[KRAKEN_MAX_REGIONS];
  uint8_t blank[KRAKEN_MAX_EDGES]; // all zeros between calls
  scanner *scan;
  uint64_t hits; // in the last run that was collected
  uint32_t region_end;
  uint32_t line_count;
  uint32_t lines[KRAKEN_MAX_EDGES / SCAN_LINE];
  uint32_t hot_count;
  uint32_t hot_lines[KRAKEN_MAX_EDGES / SCAN_LINE];
  bool is_hot[KRAKEN_MAX_EDGES / SCAN_LINE];
  bool has_stand_ins;
  uint32_t stand_ins[KRAKEN_MAX_EDGES]; // 1 + the region that a function's entry edge stands for
};

void coverage_add_module(struct coverage *coverage, const struct kraken_module *module);
void coverage_add_stand_in(struct coverage *coverage, uint32_t edge, uint32_t region);

// Lists the last run's features that are not in `known`, and clears the counters.
void coverage_collect(struct coverage *coverage, const uint8_t *known, struct features *out);
void coverage_collect_all(struct coverage *coverage, struct features *out);

// Like coverage_collect, but only for the lines of features that were warmed since the last
// cooling.
void coverage_collect_hot(struct coverage *coverage, const uint8_t *known, struct features *out);
void coverage_warm(struct coverage *coverage, const struct features *features);
void coverage_cool(struct coverage *coverage);

// These three look at a run that is not yet collected.
bool coverage_has(const struct coverage *coverage, const uint32_t *features, uint32_t count);
uint64_t coverage_digest(const struct coverage *coverage);
uint64_t coverage_path(const struct coverage *coverage, bool hot_only); // a hash without counts

// Moves the features of `some` that are also in `all` to its front, and returns their number.
uint32_t coverage_partition(struct coverage *coverage, struct features *some,
                            const struct features *all);

// Moves the features that are not in `known` to the front, and returns their number.
uint32_t coverage_unknown_first(struct features *features, const uint8_t *known);

// Region flags pile up over runs: clear them before a run whose regions are wanted.
void coverage_clear_regions(struct coverage *coverage);
uint32_t coverage_list_regions(const struct coverage *coverage, const struct features *features,
                               uint32_t *regions);
