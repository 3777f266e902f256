#include "engine/tracer.h"

#include "runtime/abi.h"

enum {
  // Beyond these, a site's comparisons are sampled. One strcmp() may go through a whole table.
  INTEGERS_PER_SITE = 8,
  BUFFERS_PER_SITE = 128,
  MOST_CASES = 512,
  TRIES_IF_MET = 64, // a goal that some input has met is seldom worth another try
};

void tracer_begin(struct tracer *tracer, enum trace_mode mode) {
  tracer->mode = mode;
  tracer->stamp++;
  tracer->held = false;
  tracer->closer_count = tracer->passes = 0;
  tracer->failures.count = tracer->failures.pool_size = 0;
  if (mode == TRACE_ALL)
    tracer->log.count = tracer->log.pool_size = 0;
}

// Returns a copy in the pool, or one without data if there is no room.
static struct bytes keep(struct comparisons *log, struct bytes original) {
  uint32_t at = log->pool_size, size = (original.size + 7) & ~7U;
  if (at + size > sizeof log->pool)
    return (struct bytes){0};
  log->pool_size = at + size;
  bytes_move(log->pool + at, original.data, original.size);
  return (struct bytes){log->pool + at, original.size};
}

static void append(struct comparisons *log, struct comparison c) {
  for (uint32_t side = 0; has_buffers(&c) && side < 2; side++)
    if (!(c.buffers[side] = keep(log, c.buffers[side])).data)
      return;
  if (log->count >= COUNT_OF(log->items))
    return;
  uint32_t at = __atomic_fetch_add(&log->count, 1, __ATOMIC_RELAXED);
  if (at < COUNT_OF(log->items))
    log->items[at] = c;
  else
    log->count = COUNT_OF(log->items);
}

// Returns the site if this comparison belongs in the log.
static inline struct site *admit(struct tracer *tracer, uint32_t address, uint64_t operands,
                                 bool equal, uint32_t quota) {
  uint64_t hash = hash_mix((uint64_t)tracer->stamp << 32 | address, operands);
  uint32_t *repeat = &tracer->repeats[(hash >> 40) % COUNT_OF(tracer->repeats)];
  if (*repeat == (uint32_t)hash)
    return NULL;
  *repeat = (uint32_t)hash;
  struct site *site = &tracer->sites[site_index(address)];
  if (site->stamp != tracer->stamp)
    *site = (struct site){.stamp = tracer->stamp};
  site->unequal |= !equal;
  uint64_t count = ++site->count;
  // Sampling by the square leaves a long loop with twice the quota.
  return (hash >> 8 & 0xffff) * count * count >> 16 < (uint64_t)quota * quota ? site : NULL;
}

static void note_met(struct tracer *tracer, uint32_t site, uint64_t value) {
  uint8_t *tries = &tracer->tries[goal_index(site, value)];
  *tries = (uint8_t)max_u32(*tries, TRIES_IF_MET);
}

static inline void note_closeness(struct tracer *tracer, uint32_t goal, uint32_t closeness) {
  goal %= COUNT_OF(tracer->closest);
  tracer->held |= goal == tracer->watched && closeness == tracer->closest[goal];
  if (closeness > tracer->closest[goal]) {
    tracer->closest[goal] = (uint8_t)closeness;
    tracer->closer[tracer->closer_count++ % COUNT_OF(tracer->closer)] = goal;
  }
}

static inline uint32_t count_bits(uint64_t x) {
  x -= x >> 1 & 0x5555555555555555U;
  x = (x & 0x3333333333333333U) + (x >> 2 & 0x3333333333333333U);
  return (uint32_t)(((x + (x >> 4)) & 0x0f0f0f0f0f0f0f0fU) * 0x0101010101010101U >> 56);
}

// Equal bits lead through masks and shifts, and a small difference through sums and products.
static inline void measure_integers(struct tracer *tracer, uint32_t goal, uint64_t a, uint64_t b) {
  note_closeness(tracer, goal, 65 - count_bits(a ^ b));
  uint64_t difference = a > b ? a - b : b - a;
  uint32_t zeros = (uint32_t)__builtin_clzll(difference | 1);
  uint32_t next_bit = difference << zeros >> 62 & 1;
  note_closeness(tracer, goal + 1, 2 + 2 * zeros - next_bit + !difference);
}

void tracer_integers(void *context, uint32_t site, uint64_t a, uint64_t b, uint32_t shape) {
  struct tracer *tracer = context;
  bool constant = shape & KRAKEN_COMPARE_CONSTANT;
  struct comparisons *log = NULL;
  if (tracer->mode == TRACE_ALL) {
    if (constant && a == b)
      note_met(tracer, site, a);
    else if (admit(tracer, site, a * 0x9e3779b97f4a7c15U + b, a == b, INTEGERS_PER_SITE))
      log = &tracer->log;
  } else if (tracer->mode == TRACE_CLOSENESS) {
    measure_integers(tracer, goal_index(site, 0), a, b);
  } else if (!constant && tracer->trust[site_index(site)]) {
    tracer->passes += a == b;
    log = a == b ? NULL : &tracer->failures;
  }
  if (log)
    append(log, (struct comparison){.site = site,
                                    .kind = constant ? COMPARED_CONSTANT : COMPARED_INTEGERS,
                                    .width = shape % KRAKEN_COMPARE_CONSTANT,
                                    .integers = {b, a}});
}

// The cases are sorted; only the two on either side of the value are measured.
static void measure_cases(struct tracer *tracer, uint32_t site, uint64_t value,
                          const uint64_t *cases, uint32_t count) {
  uint32_t above = 0;
  while (above < count && cases[above] < value)
    above++;
  for (uint32_t i = above ? above - 1 : 0; i <= above && i < count; i++)
    measure_integers(tracer, goal_index(site, cases[i]), value, cases[i]);
}

void tracer_cases(void *context, uint32_t address, uint64_t value, const uint64_t *cases) {
  struct tracer *tracer = context;
  uint32_t count = cases[0] < MOST_CASES ? (uint32_t)cases[0] : MOST_CASES;
  if (!count)
    return;
  if (tracer->mode == TRACE_CLOSENESS && cases[1 + count] > UINT8_MAX)
    measure_cases(tracer, address, value, cases + 2, count);
  if (tracer->mode != TRACE_ALL)
    return;
  note_met(tracer, address, value);
  struct site *site = admit(tracer, address, value, false, INTEGERS_PER_SITE);
  if (site && !site->cases.data)
    site->cases = keep(&tracer->log, (struct bytes){(const uint8_t *)(cases + 2), count * 8});
  if (site && site->cases.data)
    append(&tracer->log, (struct comparison){.site = address,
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

// The length of the common start, and then the equal bits of the next byte.
static uint32_t closeness_of(struct bytes a, struct bytes b) {
  uint32_t size = min_u32(min_u32(a.size, b.size), UINT8_MAX / 8 - 1), same = 0;
  while (same < size && a.data[same] == b.data[same])
    same++;
  return 1 + same * 8 + (same < size ? 8 - count_bits(a.data[same] ^ b.data[same]) : 0);
}

void tracer_buffers(void *context, uint32_t site, const uint8_t *a, size_t a_limit,
                    const uint8_t *b, size_t b_limit, uint32_t kind) {
  struct tracer *tracer = context;
  if (!a || !b || (tracer->mode == TRACE_CHECKSUMS && !tracer->trust[site_index(site)]))
    return;
  bool is_string = kind == KRAKEN_BYTES_STRING || kind == KRAKEN_BYTES_STRING_SEARCH;
  struct comparison c = {
      .site = site,
      .kind = is_string ? COMPARED_STRINGS : COMPARED_MEMORY,
      .buffers = {operand(a, a_limit, is_string), operand(b, b_limit, is_string)},
  };
  if (kind >= KRAKEN_BYTES_MEMORY_SEARCH)
    c.kind = COMPARED_SEARCH;
  if (tracer->mode == TRACE_CLOSENESS) {
    note_closeness(tracer, goal_index(site, 0), closeness_of(c.buffers[0], c.buffers[1]));
  } else if (tracer->mode == TRACE_CHECKSUMS) {
    if (came_out_equal(&c))
      tracer->passes++;
    else
      append(&tracer->failures, c);
  } else {
    uint64_t first = operand_hash(&c, 0), second = operand_hash(&c, 1);
    if (first == second)
      note_met(tracer, site, first);
    if (admit(tracer, site, first * 3 + second, first == second, BUFFERS_PER_SITE))
      append(&tracer->log, c);
  }
}
