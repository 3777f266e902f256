// This file turns the counters of a run into features, hashes and regions.
#include "engine/coverage.h"

#include "engine/bytes.h"

#include <emmintrin.h>

typedef uint64_t word __attribute__((may_alias));

void coverage_add_module(struct coverage *coverage, const struct kraken_module *module) {
  for (uint32_t edge = 0; edge < module->edge_count; edge += SCAN_LINE)
    coverage->lines[coverage->line_count++] = module->first_edge + edge;
  coverage->region_end = max_u32(coverage->region_end, module->first_region + module->region_count);
}

void coverage_add_function_region(struct coverage *coverage, uint32_t edge, uint32_t region) {
  coverage->has_function_regions = true;
  coverage->function_regions[edge] = region + 1;
}

static void collect(struct coverage *coverage, const uint32_t *lines, uint32_t line_count,
                    const uint8_t *known, struct features *out) {
  struct scan scan = {.counters = coverage->counters,
                      .known = known,
                      .lines = lines,
                      .line_count = line_count,
                      .features = out->items};
  out->count = coverage->scan(&scan);
  coverage->hits = scan.hits;
}

void coverage_collect(struct coverage *coverage, const uint8_t *known, struct features *out) {
  collect(coverage, coverage->lines, coverage->line_count, known, out);
}

void coverage_collect_active(struct coverage *coverage, const uint8_t *known,
                             struct features *out) {
  collect(coverage, coverage->active_lines, coverage->active_count, known, out);
}

bool coverage_activate(struct coverage *coverage, const uint8_t *known) {
  const struct features *features = &coverage->discarded;
  bool has_new_edge = false;
  coverage_discard(coverage);
  for (uint32_t i = 0; i < features->count; i++) {
    uint32_t line = feature_edge(features->items[i]) / SCAN_LINE;
    if (!coverage->is_active[line])
      coverage->active_lines[coverage->active_count++] = line * SCAN_LINE;
    coverage->is_active[line] = true;
    has_new_edge |= !known[feature_edge(features->items[i])];
  }
  return has_new_edge;
}

void coverage_clear_active(struct coverage *coverage) {
  while (coverage->active_count)
    coverage->is_active[coverage->active_lines[--coverage->active_count] / SCAN_LINE] = false;
}

bool coverage_has(const struct coverage *coverage, const uint32_t *features, uint32_t count) {
  for (uint32_t i = 0; i < count; i++) {
    uint8_t hits = coverage->counters[feature_edge(features[i])];
    if (!hits || bucket_of(hits) != (features[i] & 7))
      return false;
  }
  return true;
}

uint64_t coverage_digest(const struct coverage *coverage) {
  uint64_t digest = 0;
  for (uint32_t i = 0; i < coverage->line_count; i++)
    for (uint32_t at = coverage->lines[i]; at < coverage->lines[i] + SCAN_LINE; at += sizeof(word))
      if (*(const word *)(coverage->counters + at))
        digest = hash_mix(hash_mix(digest, at), *(const word *)(coverage->counters + at));
  return digest;
}

uint64_t coverage_path(const struct coverage *coverage, bool active_only) {
  const uint32_t *lines = active_only ? coverage->active_lines : coverage->lines;
  uint64_t path = 0;
  for (uint32_t i = 0; i < (active_only ? coverage->active_count : coverage->line_count); i++) {
    const __m128i *line = (const __m128i *)(coverage->counters + lines[i]);
    uint64_t untaken = 0;
    for (uint32_t part = 0; part < SCAN_LINE / sizeof *line; part++)
      untaken = untaken << sizeof *line |
                (uint32_t)_mm_movemask_epi8(_mm_cmpeq_epi8(line[part], _mm_setzero_si128()));
    if (~untaken) // a sum, since active lines are in no fixed order
      path += hash_mix(hash_mix(1, lines[i]), ~untaken);
  }
  return hash_mix(1, path);
}

void coverage_discard(struct coverage *coverage) {
  coverage_collect(coverage, coverage->blank, &coverage->discarded);
}

uint32_t coverage_partition(struct coverage *coverage, struct features *some,
                            const struct features *all) {
  uint8_t *present = coverage->blank;
  for (uint32_t i = 0; i < all->count; i++)
    present[feature_edge(all->items[i])] |= feature_bit(all->items[i]);
  uint32_t shared = 0;
  for (uint32_t i = 0; i < some->count; i++) {
    uint32_t feature = some->items[i];
    if (present[feature_edge(feature)] & feature_bit(feature)) {
      some->items[i] = some->items[shared];
      some->items[shared++] = feature;
    }
  }
  for (uint32_t i = 0; i < all->count; i++)
    present[feature_edge(all->items[i])] = 0;
  return shared;
}

uint32_t coverage_unknown_first(struct features *features, const uint8_t *known) {
  uint32_t unknown = 0;
  for (uint32_t i = 0; i < features->count; i++) {
    uint32_t feature = features->items[i];
    if (!(known[feature_edge(feature)] & feature_bit(feature))) {
      features->items[i] = features->items[unknown];
      features->items[unknown++] = feature;
    }
  }
  return unknown;
}

void coverage_clear_regions(struct coverage *coverage) {
  bytes_fill(coverage->region_flags, 0, coverage->region_end);
}

uint32_t coverage_list_regions(const struct coverage *coverage, const struct features *features,
                               uint32_t *regions) {
  uint32_t count = 0;
  struct bytes flags = {coverage->region_flags, coverage->region_end};
  for (uint32_t region = 0; (region = bytes_find(flags, region, 1, 0)) < flags.size; region++)
    regions[count++] = region;
  for (uint32_t i = 0; coverage->has_function_regions && i < features->count; i++) {
    uint32_t region = coverage->function_regions[feature_edge(features->items[i])];
    if (region)
      regions[count++] = region - 1;
  }
  return count;
}
