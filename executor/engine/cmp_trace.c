// This file holds the hooks that record comparisons, in each of the three trace modes.
#include "engine/cmp_trace.h"

#include "runtime/abi.h"

enum {
  // Beyond these, a site's comparisons are sampled. One strcmp() may go through a whole table.
  INTEGERS_PER_SITE = 8,
  BUFFERS_PER_SITE = 128,
  MOST_CASES = 512,
  TRIES_IF_SOLVED = 64, // a target that some input has solved is seldom worth another try
};

void cmp_trace_begin(struct cmp_trace *cmp_trace, enum trace_mode mode) {
  cmp_trace->mode = mode;
  cmp_trace->stamp++;
  cmp_trace->matched_closest = false;
  cmp_trace->difference = UINT64_MAX;
  cmp_trace->closer_count = cmp_trace->passes = 0;
  cmp_trace->failures.count = cmp_trace->failures.pool_size = 0;
  range_checks_begin(&cmp_trace->range_checks);
  if (mode == TRACE_ALL)
    cmp_trace->log.count = cmp_trace->log.pool_size = 0;
}

// This returns a copy in the pool, or one without data if there is no room.
static struct bytes copy_to_pool(struct cmp_log *log, struct bytes original) {
  uint32_t at = log->pool_size, size = (original.size + 7) & ~7U;
  if (at + size > sizeof log->pool)
    return (struct bytes){0};
  log->pool_size = at + size;
  bytes_move(log->pool + at, original.data, original.size);
  return (struct bytes){log->pool + at, original.size};
}

static void append(struct cmp_log *log, struct comparison c) {
  for (uint32_t side = 0; has_buffers(&c) && side < 2; side++)
    if (!(c.buffers[side] = copy_to_pool(log, c.buffers[side])).data)
      return;
  if (log->count >= COUNT_OF(log->items))
    return;
  uint32_t at = __atomic_fetch_add(&log->count, 1, __ATOMIC_RELAXED);
  if (at < COUNT_OF(log->items))
    log->items[at] = c;
  else
    log->count = COUNT_OF(log->items);
}

// This returns the site if this comparison belongs in the log.
static inline struct site *sample_site(struct cmp_trace *cmp_trace, uint32_t address,
                                       uint64_t operands, bool equal, uint32_t quota) {
  uint64_t hash = hash_mix((uint64_t)cmp_trace->stamp << 32 | address, operands);
  uint32_t *repeat = &cmp_trace->repeats[(hash >> 40) % COUNT_OF(cmp_trace->repeats)];
  if (*repeat == (uint32_t)hash)
    return NULL;
  *repeat = (uint32_t)hash;
  struct site *site = &cmp_trace->sites[site_index(address)];
  if (site->stamp != cmp_trace->stamp)
    *site = (struct site){.stamp = cmp_trace->stamp};
  site->unequal |= !equal;
  uint64_t count = ++site->count;
  // Sampling by the square leaves a long loop with twice the quota.
  return (hash >> 8 & 0xffff) * count * count >> 16 < (uint64_t)quota * quota ? site : NULL;
}

// Checksums are traced wherever they are, since a mutant must pass them to get anywhere.
static inline bool is_ignored(const struct cmp_trace *cmp_trace, uint32_t site) {
  return cmp_trace->only_changed && !cmp_trace->is_changed[site_index(site)] &&
         !cmp_trace->checksum_score[site_index(site)];
}

static void note_solved(struct cmp_trace *cmp_trace, uint32_t site, uint64_t value) {
  uint8_t *tries = &cmp_trace->tries[cmp_target_index(site, value)];
  *tries = (uint8_t)max_u32(*tries, TRIES_IF_SOLVED);
}

static inline void note_closeness(struct cmp_trace *cmp_trace, uint32_t cmp_target,
                                  uint32_t closeness) {
  cmp_target %= COUNT_OF(cmp_trace->closest);
  cmp_trace->matched_closest |=
      cmp_target == cmp_trace->watched && closeness == cmp_trace->closest[cmp_target];
  if (closeness > cmp_trace->closest[cmp_target]) {
    cmp_trace->closest[cmp_target] = (uint8_t)closeness;
    cmp_trace->closer[cmp_trace->closer_count++ % COUNT_OF(cmp_trace->closer)] = cmp_target;
  }
}

static inline uint32_t count_bits(uint64_t x) {
  x -= x >> 1 & 0x5555555555555555U;
  x = (x & 0x3333333333333333U) + (x >> 2 & 0x3333333333333333U);
  return (uint32_t)(((x + (x >> 4)) & 0x0f0f0f0f0f0f0f0fU) * 0x0101010101010101U >> 56);
}

// Equal bits lead through masks and shifts, and a small difference through sums and products.
static inline void measure_integers(struct cmp_trace *cmp_trace, uint32_t cmp_target, uint64_t a,
                                    uint64_t b, uint32_t width) {
  note_closeness(cmp_trace, cmp_target, 65 - count_bits(a ^ b));
  // The difference wraps around, since compilers test a range as `x - first <= length`.
  uint64_t mask = UINT64_MAX >> (64 - 8 * width) % 64, up = (b - a) & mask, down = (a - b) & mask;
  uint64_t difference = up < down ? up : down;
  if ((cmp_target + 1) % COUNT_OF(cmp_trace->closest) == cmp_trace->watched &&
      difference < cmp_trace->difference)
    cmp_trace->difference = difference;
  uint32_t zeros = (uint32_t)__builtin_clzll(difference | 1);
  uint32_t next_bit = difference << zeros >> 62 & 1;
  note_closeness(cmp_trace, cmp_target + 1, 2 + 2 * zeros - next_bit + !difference);
}

void cmp_trace_integers(void *context, uint32_t site, uint64_t a, uint64_t b, uint32_t shape) {
  struct cmp_trace *cmp_trace = context;
  bool constant = shape & KRAKEN_COMPARE_CONSTANT;
  struct cmp_log *log = NULL;
  if (cmp_trace->mode == TRACE_RANGES)
    range_checks_note(&cmp_trace->range_checks, site, a, b, shape);
  if (cmp_trace->mode == TRACE_RANGES || shape & KRAKEN_COMPARE_POINTERS ||
      is_ignored(cmp_trace, site))
    return;
  if (cmp_trace->mode == TRACE_ALL) {
    if (constant && a == b && !cmp_trace->logs_solved)
      note_solved(cmp_trace, site, a);
    else if (sample_site(cmp_trace, site, a * 0x9e3779b97f4a7c15U + b, a == b, INTEGERS_PER_SITE))
      log = &cmp_trace->log;
  } else if (cmp_trace->mode == TRACE_CLOSENESS) {
    measure_integers(cmp_trace, cmp_target_index(site, 0), a, b, shape % KRAKEN_COMPARE_CONSTANT);
  } else if (!constant && cmp_trace->checksum_score[site_index(site)]) {
    cmp_trace->passes += a == b;
    log = a == b ? NULL : &cmp_trace->failures;
  }
  if (log)
    append(log, (struct comparison){.site = site,
                                    .kind = constant ? COMPARED_CONSTANT : COMPARED_INTEGERS,
                                    .width = shape % KRAKEN_COMPARE_CONSTANT,
                                    .integers = {b, a}});
}

// The cases are sorted; only the two on either side of the value are measured.
static void measure_cases(struct cmp_trace *cmp_trace, uint32_t site, uint64_t value,
                          const uint64_t *cases, uint32_t count) {
  uint32_t above = 0;
  while (above < count && cases[above] < value)
    above++;
  for (uint32_t i = above ? above - 1 : 0; i <= above && i < count; i++)
    measure_integers(cmp_trace, cmp_target_index(site, cases[i]), value, cases[i], sizeof value);
}

void cmp_trace_cases(void *context, uint32_t address, uint64_t value, const uint64_t *cases) {
  struct cmp_trace *cmp_trace = context;
  uint32_t count = cases[0] < MOST_CASES ? (uint32_t)cases[0] : MOST_CASES;
  if (!count || is_ignored(cmp_trace, address))
    return;
  if (cmp_trace->mode == TRACE_CLOSENESS && cases[1 + count] > UINT8_MAX)
    measure_cases(cmp_trace, address, value, cases + 2, count);
  if (cmp_trace->mode != TRACE_ALL)
    return;
  note_solved(cmp_trace, address, value);
  struct site *site = sample_site(cmp_trace, address, value, false, INTEGERS_PER_SITE);
  if (site && !site->cases.data)
    site->cases =
        copy_to_pool(&cmp_trace->log, (struct bytes){(const uint8_t *)(cases + 2), count * 8});
  if (site && site->cases.data)
    append(&cmp_trace->log, (struct comparison){.site = address,
                                                .kind = COMPARED_CASES,
                                                .width = (uint8_t)((cases[1] + 7) / 8),
                                                .integers = {value},
                                                .buffers = {{0}, site->cases}});
}

static struct bytes operand(const uint8_t *data, size_t limit, bool is_string) {
  uint32_t most = limit < LONGEST_OPERAND ? (uint32_t)limit : LONGEST_OPERAND;
  uint32_t size = is_string ? 0 : most;
  while (size < most && data[size])
    size++;
  return (struct bytes){data, size};
}

// Closeness counts the length of the common start, and then the equal bits of the next byte.
static uint32_t closeness_of(struct bytes a, struct bytes b) {
  uint32_t size = min_u32(min_u32(a.size, b.size), UINT8_MAX / 8 - 1), same = 0;
  while (same < size && a.data[same] == b.data[same])
    same++;
  return 1 + same * 8 + (same < size ? 8 - count_bits(a.data[same] ^ b.data[same]) : 0);
}

void cmp_trace_buffers(void *context, uint32_t site, const uint8_t *a, size_t a_limit,
                       const uint8_t *b, size_t b_limit, uint32_t kind) {
  struct cmp_trace *cmp_trace = context;
  if (!a || !b || cmp_trace->mode == TRACE_RANGES || is_ignored(cmp_trace, site) ||
      (cmp_trace->mode == TRACE_CHECKSUMS && !cmp_trace->checksum_score[site_index(site)]))
    return;
  bool is_string = kind == KRAKEN_BYTES_STRING || kind == KRAKEN_BYTES_STRING_SEARCH;
  struct comparison c = {
      .site = site,
      .kind = is_string ? COMPARED_STRINGS : COMPARED_MEMORY,
      .buffers = {operand(a, a_limit, is_string), operand(b, b_limit, is_string)},
  };
  if (kind >= KRAKEN_BYTES_MEMORY_SEARCH)
    c.kind = COMPARED_SEARCH;
  if (cmp_trace->mode == TRACE_CLOSENESS) {
    note_closeness(cmp_trace, cmp_target_index(site, 0), closeness_of(c.buffers[0], c.buffers[1]));
  } else if (cmp_trace->mode == TRACE_CHECKSUMS) {
    if (came_out_equal(&c))
      cmp_trace->passes++;
    else
      append(&cmp_trace->failures, c);
  } else {
    uint64_t first = operand_hash(&c, 0), second = operand_hash(&c, 1);
    if (first == second)
      note_solved(cmp_trace, site, first);
    if (sample_site(cmp_trace, site, first * 3 + second, first == second, BUFFERS_PER_SITE))
      append(&cmp_trace->log, c);
  }
}
