// This file goes through the comparison log, and tries each operand in place of the other.
// A comparison target is a site and a value for it. Those that no input has solved, and that have
// seldom been tried, come first.
#include "engine/stage_cmplog.h"

#include "engine/checksums.h"
#include "engine/cmp_encode.h"
#include "engine/text.h"

enum {
  BUDGETS_PER_PASS = 4,
  LEAST_RUNS_PER_PASS = 64,
  MOST_PLACES = 8, // an operand that is in more places than this is ambiguous
  PLACES_OF_A_BYTE = 2,
  LARGEST_RESIZE = 1 << 16,
  MOST_COLOURING_RUNS = 96,
  RUNS_PER_ROUND = 1 << 22, // then the tries fade, or their table would fill up
};

static const uint64_t any_value = UINT64_MAX; // stands for a value, in the count of tries

// A pass goes once through the log of one input.
struct pass {
  const struct job *job;
  struct mutation *m;
  struct bytes input;
  bool has_checksum;        // so each candidate needs fixing
  bool may_defer, deferred; // ambiguous operands wait until the input is coloured
  uint64_t end_ns, end_run;
  uint64_t bytes[256 / 64]; // a bit for each byte value in the input
};

static bool is_over(const struct pass *pass) {
  const struct dispatcher *dispatcher = pass->job->dispatcher;
  return must_stop(dispatcher) ||
         (dispatcher->now_ns >= pass->end_ns && dispatcher->channel->stats.runs >= pass->end_run);
}

static bool has_byte(const struct pass *pass, uint8_t byte) {
  return pass->bytes[byte / 64] >> byte % 64 & 1;
}

static void try_candidate(struct pass *pass) {
  if (is_over(pass) || !job_allows(pass->job, pass->input, mutation_input(pass->m)))
    return;
  if (pass->has_checksum)
    checksums_fix_and_evaluate(pass->job->checksums, pass->job->evaluator, pass->m);
  else
    evaluate(pass->job->evaluator, mutation_input(pass->m));
  job_note_cost(pass->job, pass->input, mutation_input(pass->m));
}

// This fills `places` from a random start, and returns their number.
static uint32_t find_places(struct pass *pass, const struct substitution *substitution,
                            uint32_t *places, uint32_t most) {
  if (!substitution->from_size) {
    places[0] = pass->input.size, places[1] = rng_below(pass->m->rng, pass->input.size);
    return 2;
  }
  if (substitution->match != MATCH_LOOSE &&
      !(has_byte(pass, substitution->from[0]) &&
        has_byte(pass, substitution->from[substitution->from_size - 1])))
    return 0;
  uint32_t count = 0, at = rng_below(pass->m->rng, pass->input.size);
  for (; count < most && (at = substitution_find_around(substitution, pass->input, at)) != NOWHERE;
       at++) {
    if (count && at == places[0])
      break;
    places[count++] = at;
  }
  return count;
}

// This returns whether the operand was found in this encoding.
static bool try_encoding(struct pass *pass, const struct comparison *c, uint32_t side,
                         uint32_t encoding, bool is_new) {
  struct substitution substitution;
  if (!substitution_encode(&substitution, c, side, encoding, 0))
    return false;
  bool wide = substitution.to_size > 1;
  uint32_t places[MOST_PLACES + 1];
  uint32_t count =
      find_places(pass, &substitution, places, wide ? MOST_PLACES + 1 : PLACES_OF_A_BYTE);
  if (count > MOST_PLACES) {
    pass->deferred |= is_new && pass->may_defer;
    count = PLACES_OF_A_BYTE;
  }
  // The comparison may be an inequality.
  int reach = substitution.from_size > 1 && !has_buffers(c) && count <= 2;
  for (int delta = -reach; count && delta <= reach; delta++)
    for (uint32_t i = 0; i < count && substitution_encode(&substitution, c, side, encoding, delta);
         i++) {
      mutation_reset(pass->m, pass->input);
      if (substitution_apply(&substitution, pass->m, places[i]))
        try_candidate(pass);
    }
  return count;
}

static bool try_size(struct pass *pass, const struct comparison *c, uint32_t side) {
  struct mutation *m = pass->m;
  uint64_t size = c->integers[!side];
  if (has_buffers(c) || c->width < 4 || c->integers[side] != pass->input.size ||
      size <= pass->input.size || size > LARGEST_RESIZE || size > m->capacity)
    return false;
  for (uint32_t extra = 0; extra < 2 && size + extra <= m->capacity; extra++) {
    mutation_reset(m, pass->input);
    while (m->size < size + extra)
      m->data[m->size++] = (uint8_t)rng_next(m->rng);
    try_candidate(pass);
  }
  return true;
}

static void try_target(struct pass *pass, const struct comparison *c, uint32_t side) {
  struct evaluator *evaluator = pass->job->evaluator;
  uint32_t site = c->site ^ pass->job->cmplog_id;
  uint8_t *tries = &evaluator->cmp_trace->tries[cmp_target_index(site, operand_hash(c, !side))];
  // Where both operands vary, every target is new, so the site's failures count as well.
  uint8_t *failures = &evaluator->cmp_trace->tries[cmp_target_index(site, any_value)];
  if (!is_due(*tries, pass->m->rng) || !is_due(*failures / 8, pass->m->rng))
    return;
  uint64_t reward = evaluator->finds.reward;
  bool found = try_size(pass, c, side);
  for (uint32_t encoding = 0; encoding < (has_buffers(c) ? 2 : ENCODINGS); encoding++)
    found |= try_encoding(pass, c, side, encoding, *tries < 2 && *failures < 8);
  count_try(tries, found);
  count_try(failures, found && is_two_sided(c));
  if (evaluator->finds.reward != reward && !(pass->job->without & KRAKEN_TOKEN_WEIGHTS))
    *failures = 0;
  struct bytes other = c->buffers[!side];
  if (found && has_buffers(c) && other.size > 1 && evaluator->finds.reward != reward)
    tokens_reward(pass->job->tokens, other);
}

// This test is quick, since most operands do not come from the input.
static bool may_be_in_input(const struct pass *pass, const struct comparison *c, uint32_t side) {
  uint64_t value = c->integers[side];
  if (has_buffers(c) || has_byte(pass, (uint8_t)value) || value == pass->input.size)
    return true;
  bool hexadecimal = has_byte(pass, (uint8_t) "0123456789abcdef"[value % 16]) ||
                     has_byte(pass, (uint8_t) "0123456789ABCDEF"[value % 16]);
  return hexadecimal || has_byte(pass, '0' + value % 10) || has_byte(pass, '-');
}

static void try_comparison(struct pass *pass, const struct comparison *c) {
  if (came_out_equal(c))
    return;
  for (uint32_t side = 0; side <= is_two_sided(c); side++) {
    if (!may_be_in_input(pass, c, side))
      continue;
    if (c->kind != COMPARED_CASES)
      try_target(pass, c, side);
    for (uint32_t i = 0; c->kind == COMPARED_CASES && i < case_count(c); i++) {
      struct comparison one = case_of(c, i);
      if (!came_out_equal(&one))
        try_target(pass, &one, 0);
    }
  }
}

// The last comparisons come first: they are the ones that rejected the input. An option's value
// is as often checked at the very start.
static void run_pass(struct pass *pass) {
  const struct dispatcher *dispatcher = pass->job->dispatcher;
  const struct cmp_log *log = pass->m->log;
  pass->end_ns = dispatcher->now_ns + (uint64_t)BUDGETS_PER_PASS * pass->job->budget_ns;
  pass->end_run = dispatcher->channel->stats.runs + LEAST_RUNS_PER_PASS;
  for (uint32_t i = 0; i < pass->input.size; i++)
    pass->bytes[pass->input.data[i] / 64] |= (uint64_t)1 << pass->input.data[i] % 64;
  bool goes_forwards = pass->job->cmplog_id && rng_one_in(pass->m->rng, 2);
  for (uint32_t i = log->count; i && !is_over(pass); i--)
    try_comparison(pass, &log->items[goes_forwards ? log->count - i : i - 1]);
}

// Digits stay digits and letters stay letters, so that text still parses.
static uint8_t recolour(uint8_t byte, struct rng *rng) {
  if (is_digit(byte))
    return (uint8_t)('1' + rng_below(rng, 9));
  if (is_letter(byte))
    return (uint8_t)(('A' | (byte & CASE_BIT)) + rng_below(rng, lower_case(byte) <= 'f' ? 6 : 26));
  return (uint8_t)(1 + rng_below(rng, UINT8_MAX));
}

// Colouring copies the input to `data`, with as many random bytes as leave its coverage unchanged.
// An operand that was in many places, such as a zero, is then in one.
static struct bytes colour(struct evaluator *evaluator, struct rng *rng, struct bytes input,
                           uint8_t *data) {
  struct bytes coloured = {data, input.size};
  bytes_move(data, input.data, input.size);
  if (must_stop(evaluator->dispatcher))
    return coloured;
  uint64_t hash = evaluate_hash(evaluator, input);
  struct range {
    uint32_t start, size;
  } queue[2 * MOST_COLOURING_RUNS + 1] = {{0, input.size}};
  for (uint32_t next = 0, end = 1;
       next < min_u32(end, MOST_COLOURING_RUNS) && !must_stop(evaluator->dispatcher); next++) {
    struct range range = queue[next];
    for (uint32_t i = range.start; i < range.start + range.size; i++)
      data[i] = recolour(data[i], rng);
    if (evaluate_hash(evaluator, coloured) == hash)
      continue;
    bytes_move(data + range.start, input.data + range.start, range.size);
    if (range.size > 1) {
      queue[end++] = (struct range){range.start, range.size / 2};
      queue[end++] = (struct range){range.start + range.size / 2, range.size - range.size / 2};
    }
  }
  return coloured;
}

void cmplog_solve(struct cmplog *state, const struct job *job) {
  if (job->entry != KRAKEN_NONE)
    state->is_done[job->entry] = true;
  struct evaluator *evaluator = job->evaluator;
  struct cmp_trace *cmp_trace = evaluator->cmp_trace;
  struct mutation m = job->mutation;
  m.capacity = job->dispatcher->channel->setup.max_size;
  if (job->progress.runs / RUNS_PER_ROUND != state->round) {
    state->round = job->progress.runs / RUNS_PER_ROUND;
    for (uint32_t i = 0; i < COUNT_OF(cmp_trace->tries); i++)
      cmp_trace->tries[i] -= cmp_trace->tries[i] / 4;
  }
  if (must_stop(job->dispatcher) || !evaluate_traced(evaluator, job->input, TRACE_ALL))
    return;
  bool has_checksum = !(job->without & KRAKEN_CHECKSUMS) &&
                      checksums_detect(job->checksums, evaluator, &m, job->input);
  struct pass first = {job, &m, job->input, has_checksum, .may_defer = !has_checksum};
  run_pass(&first);
  if (first.deferred && !(job->without & KRAKEN_COLOURING)) {
    struct bytes coloured = colour(evaluator, m.rng, job->input, state->coloured);
    struct pass second = {job, &m, coloured, .has_checksum = has_checksum};
    if (!must_stop(job->dispatcher) && evaluate_traced(evaluator, coloured, TRACE_ALL))
      run_pass(&second);
  }
  dispatch_charge(job->dispatcher, 0); // for the work since the last run
}

bool stage_cmplog(struct cmplog *state, const struct job *job) {
  struct time_share *share = job->time_share;
  bool is_repeat = job->entry != KRAKEN_NONE && state->is_done[job->entry];
  int64_t needed_ns = is_repeat ? 8LL * job->budget_ns : 0;
  if (share->cmplog_credit_ns < needed_ns || (is_repeat && !rng_one_in(job->mutation.rng, 4)))
    return false;
  struct arm start = job_totals(job);
  cmplog_solve(state, job);
  struct arm result = job_result_since(job, start);
  bandit_update(&share->yields, ARM_CMPLOG, result);
  share->cmplog_credit_ns -= (int64_t)result.cost_ns;
  return true;
}
