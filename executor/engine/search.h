// What the search remembers from job to job.
#pragma once

#include "engine/havoc.h"
#include "engine/tracer.h"

enum stage { STAGE_PLAIN, STAGE_REPAIRED, STAGE_STUDY, STAGE_COUNT };

// Where a site's checksum was last patched with success.
struct checksum_place {
  uint32_t at, side;
};

struct checksums {
  bool any_proven;
  struct checksum_place places[1 << TRACER_SITE_BITS];
  uint8_t backup[KRAKEN_MAX_INPUT];
};

// The input that came closest to some goal.
struct foothold {
  bool used;
  uint32_t goal, size;
  uint8_t data[8192];
};

struct climbs {
  uint32_t total, used_count, fresh_count;
  uint16_t used[1024], fresh[256];
  struct foothold footholds[1024];
};

// The inputs that ran since the whole of a large map was last looked at.
struct window {
  uint32_t count, limit, pool_size;
  struct skimmed {
    struct bytes input;
    struct recipe recipe;
  } items[256];
  uint8_t pool[2 * KRAKEN_MAX_INPUT];
};

// Watches for a smaller input that has all of an entry's own features.
struct shrinker {
  const uint32_t *features;
  uint32_t feature_count;
  uint32_t below; // the size to beat, or 0
  bool beaten;    // by the last run
  uint8_t best[KRAKEN_MAX_INPUT];
};

struct search {
  uint32_t without; // techniques
  uint32_t length_limit;
  uint64_t runs, last_find_run, last_growth_run, study_round;
  int64_t study_credit_ns;
  struct bandit stages;
  struct havoc havoc;
  struct tokens tokens, phrases;
  struct tracer tracer;
  struct checksums checksums;
  struct climbs climbs;
  struct window window;
  struct shrinker shrinker;
  uint32_t entry_count; // that have been looked at for what they replace
  bool studied[KRAKEN_MAX_ENTRIES], replaced[KRAKEN_MAX_ENTRIES];
  uint8_t coloured[KRAKEN_MAX_INPUT];
};
