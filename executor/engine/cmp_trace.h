// The target reports its comparisons here during a traced run. Any of its threads may call at once.
//
// A site is one comparison in the target's code. A comparison target is a site and a value that the
// search wants it to see.
#pragma once

#include "engine/cmp_log.h"
#include "engine/random.h"
#include "engine/range_checks.h"

enum { CMP_SITE_BITS = 16, CMP_TARGET_BITS = 18 };

// The mode says what a traced run records.
enum trace_mode {
  TRACE_ALL,       // it fills `log`, for CmpLog
  TRACE_CHECKSUMS, // it fills `failures` with unequal comparisons at sites with a checksum score
  TRACE_CLOSENESS, // it raises `closest`, for the value profile
  TRACE_RANGES,    // it updates `range_checks`, for the boundaries stage
};

// This is what one site has seen in the run that has this stamp.
struct site {
  uint32_t stamp, count; // the count is of different comparisons
  bool unequal;          // one of them came out unequal
  struct bytes cases;
};

// This holds the results of the last traced run, and what all runs have shown about each site.
struct cmp_trace {
  enum trace_mode mode;
  uint32_t stamp;
  struct cmp_log log, failures;
  uint32_t passes; // equal comparisons at sites with a checksum score
  struct site sites[1 << CMP_SITE_BITS];
  uint32_t repeats[1 << 14];
  uint8_t checksum_score[1 << CMP_SITE_BITS];
  bool is_changed[1 << CMP_SITE_BITS];   // the site is in a diff's changed lines
  bool logs_solved;                      // a comparison that equals its constant is logged too
  bool only_changed;                     // the other sites are ignored
  uint8_t tries[1 << CMP_TARGET_BITS];   // how often each target has been tried
  uint8_t closest[1 << CMP_TARGET_BITS]; // how close any run has come to each target
  uint32_t watched;                      // the target that the value profile is working on
  bool matched_closest;                  // the run came as close to that as any run has
  uint64_t difference;   // the least that the run had at that target, if it measures differences
  uint32_t closer_count; // how often the run came closer to some target
  uint32_t closer[8];    // a ring of the latest such targets
  struct range_checks range_checks;
};

// This returns a site's place in the tables of sites.
static inline uint32_t site_index(uint32_t site) {
  return site * 0x9e3779b1U >> (32 - CMP_SITE_BITS);
}

// This returns a target's place in the tables of targets.
static inline uint32_t cmp_target_index(uint32_t site, uint64_t wanted) {
  return (uint32_t)(hash_mix(hash_mix(1, site), wanted) >> (64 - CMP_TARGET_BITS));
}

// This decides whether to try again. The chance falls with the square of the tries so far.
static inline bool is_due(uint32_t tries, struct rng *rng) {
  return !tries || rng_below(rng, 16 + tries * tries) < 16;
}

// This counts a try, if one was made. The count stops at 255.
static inline void count_try(uint8_t *tries, bool made) { *tries += made && *tries < UINT8_MAX; }

// This forgets the last traced run, and sets the mode for the next.
void cmp_trace_begin(struct cmp_trace *cmp_trace, enum trace_mode mode);

// This is the hook of runtime/abi.h for a comparison of integers. Its `context` is the cmp_trace.
void cmp_trace_integers(void *context, uint32_t site, uint64_t a, uint64_t b, uint32_t shape);

// This is the hook for a `switch`.
void cmp_trace_cases(void *context, uint32_t site, uint64_t value, const uint64_t *cases);

// This is the hook for memcmp(), strcmp() and the like.
void cmp_trace_buffers(void *context, uint32_t site, const uint8_t *a, size_t a_limit,
                       const uint8_t *b, size_t b_limit, uint32_t kind);
