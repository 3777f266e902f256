// This file holds the coverage maps that the target writes, and the ways to read them.
#pragma once

#include "engine/scan.h"
#include "protocol.h"
#include "runtime/abi.h"

#include <stdbool.h>

// This is a list of features. Each is an edge and the bucket of its hit count.
struct features {
  uint32_t count;
  uint32_t items[KRAKEN_MAX_EDGES];
};

// This holds a counter for each edge and a flag for each region, and says which parts are in use.
struct coverage {
  _Alignas(KRAKEN_PAGE) uint8_t counters[KRAKEN_MAX_EDGES];
  uint8_t region_flags[KRAKEN_MAX_REGIONS];
  uint8_t blank[KRAKEN_MAX_EDGES]; // all zeros between calls
  scanner *scan;
  uint64_t hits; // in the last run that was collected
  uint32_t region_end;
  uint32_t line_count;
  uint32_t lines[KRAKEN_MAX_EDGES / SCAN_LINE];
  uint32_t active_count; // the active lines are those that a sparse scan reads
  uint32_t active_lines[KRAKEN_MAX_EDGES / SCAN_LINE];
  bool is_active[KRAKEN_MAX_EDGES / SCAN_LINE];
  bool has_function_regions;
  uint32_t function_regions[KRAKEN_MAX_EDGES]; // 1 + the region, for a function's entry edge
  struct features discarded;
};

// This adds a module's edges and regions to those that are scanned.
void coverage_add_module(struct coverage *coverage, const struct kraken_module *module);

// This makes a function's entry edge count as a region, in a module built without the pass.
void coverage_add_function_region(struct coverage *coverage, uint32_t edge, uint32_t region);

// This lists the last run's features that are not in `known`, and clears the counters.
void coverage_collect(struct coverage *coverage, const uint8_t *known, struct features *out);

// This does the same as coverage_collect, for the active lines only.
void coverage_collect_active(struct coverage *coverage, const uint8_t *known, struct features *out);

// This clears the counters, and notes only their sum.
void coverage_discard(struct coverage *coverage);

// This makes every line with a hit active, and clears the counters. It returns whether an edge was
// hit that has no feature in `known`.
bool coverage_activate(struct coverage *coverage, const uint8_t *known);

// This leaves no line active.
void coverage_clear_active(struct coverage *coverage);

// This returns whether a run that is not yet collected has all of these features.
bool coverage_has(const struct coverage *coverage, const uint32_t *features, uint32_t count);

// This hashes the counters of a run that is not yet collected.
uint64_t coverage_digest(const struct coverage *coverage);

// This hashes the set of edges of a run that is not yet collected, and ignores their hit counts.
uint64_t coverage_path(const struct coverage *coverage, bool active_only);

// This moves the features of `some` that are also in `all` to its front, and returns their number.
uint32_t coverage_partition(struct coverage *coverage, struct features *some,
                            const struct features *all);

// This moves the features that are not in `known` to the front, and returns their number.
uint32_t coverage_unknown_first(struct features *features, const uint8_t *known);

// This clears the region flags, which pile up over runs. Call it before a run whose regions matter.
void coverage_clear_regions(struct coverage *coverage);

// This lists the regions of the run that had these features, and returns their number.
uint32_t coverage_list_regions(const struct coverage *coverage, const struct features *features,
                               uint32_t *regions);
