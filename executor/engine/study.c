#include "engine/study.h"

#include "engine/checksums.h"
#include "engine/colour.h"
#include "engine/execute.h"
#include "engine/judge.h"
#include "engine/swaps.h"

enum {
  BUDGETS_PER_PASS = 4,
  LEAST_RUNS_PER_PASS = 64,
  MOST_PLACES = 8, // an operand that is in more places than this is ambiguous
  PLACES_OF_A_BYTE = 2,
  LARGEST_RESIZE = 1 << 16,
  RUNS_PER_ROUND = 1 << 22, // then the tries fade, or their table would fill up
};

static const uint64_t any_goal = UINT64_MAX; // stands for a value, in the count of tries

struct pass {
  struct engine *engine;
  struct mutation *m;
  struct bytes input;
  bool guarded;             // by a checksum
  bool may_defer, deferred; // ambiguous operands, until the input is coloured
  uint64_t end_ns, end_run;
  uint64_t bytes[256 / 64]; // those in the input
};

static bool is_over(const struct pass *pass) {
  const struct executor *executor = &pass->engine->executor;
  return must_stop(executor) ||
         (executor->now_ns >= pass->end_ns && executor->channel->tally.runs >= pass->end_run);
}

static bool has_byte(const struct pass *pass, uint8_t byte) {
  return pass->bytes[byte / 64] >> byte % 64 & 1;
}

static void try_candidate(struct pass *pass) {
  if (is_over(pass))
    return;
  if (pass->guarded)
    checksums_judge(pass->engine, pass->m);
  else
    judge(pass->engine, mutation_input(pass->m));
}

// Fills `places` from a random start, and returns their number.
static uint32_t find_places(struct pass *pass, const struct swap *swap, uint32_t *places,
                            uint32_t most) {
  if (!swap->from_size) {
    places[0] = pass->input.size, places[1] = rng_below(pass->m->rng, pass->input.size);
    return 2;
  }
  if (swap->fit != SWAP_LOOSE &&
      !(has_byte(pass, swap->from[0]) && has_byte(pass, swap->from[swap->from_size - 1])))
    return 0;
  uint32_t count = 0, at = rng_below(pass->m->rng, pass->input.size);
  for (; count < most && (at = swap_find_around(swap, pass->input, at)) != NOWHERE; at++) {
    if (count && at == places[0])
      break;
    places[count++] = at;
  }
  return count;
}

// Returns whether the operand was found in this spelling.
static bool try_spelling(struct pass *pass, const struct comparison *c, uint32_t side,
                         uint32_t spelling, bool is_new) {
  struct swap swap;
  if (!swap_spell(&swap, c, side, spelling, 0))
    return false;
  bool wide = swap.to_size > 1;
  uint32_t places[MOST_PLACES + 1];
  uint32_t count = find_places(pass, &swap, places, wide ? MOST_PLACES + 1 : PLACES_OF_A_BYTE);
  if (count > MOST_PLACES) {
    pass->deferred |= is_new && pass->may_defer;
    count = PLACES_OF_A_BYTE;
  }
  // The comparison may be an inequality.
  int reach = swap.from_size > 1 && !has_buffers(c) && count <= 2;
  for (int nudge = -reach; count && nudge <= reach; nudge++)
    for (uint32_t i = 0; i < count && swap_spell(&swap, c, side, spelling, nudge); i++) {
      mutation_reset(pass->m, pass->input);
      if (swap_apply(&swap, pass->m, places[i]))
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

static void try_goal(struct pass *pass, const struct comparison *c, uint32_t side) {
  struct search *search = &pass->engine->search;
  uint8_t *tries = &search->tracer.tries[goal_index(c->site, operand_hash(c, !side))];
  // Where both operands vary, every goal is new; so the site's failures count as well.
  uint8_t *failures = &search->tracer.tries[goal_index(c->site, any_goal)];
  if (!is_due(*tries, pass->m->rng) || !is_due(*failures / 8, pass->m->rng))
    return;
  uint64_t reward = pass->engine->finds.reward;
  bool found = try_size(pass, c, side);
  for (uint32_t spelling = 0; spelling < (has_buffers(c) ? 2 : SPELLINGS); spelling++)
    found |= try_spelling(pass, c, side, spelling, *tries < 2 && *failures < 8);
  count_try(tries, found);
  count_try(failures, found && is_two_sided(c));
  if (pass->engine->finds.reward != reward && !(search->without & KRAKEN_TOKEN_WEIGHTS))
    *failures = 0;
  struct bytes other = c->buffers[!side];
  if (found && has_buffers(c) && other.size > 1 && pass->engine->finds.reward != reward)
    tokens_reward(&search->tokens, other);
}

// A quick test, as most operands are a program's own business.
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
      try_goal(pass, c, side);
    for (uint32_t i = 0; c->kind == COMPARED_CASES && i < case_count(c); i++) {
      struct comparison one = case_of(c, i);
      if (!came_out_equal(&one))
        try_goal(pass, &one, 0);
    }
  }
}

// The last comparisons come first: they are the ones that turned the input away.
static void run_pass(struct pass *pass, uint32_t budget_ns) {
  const struct executor *executor = &pass->engine->executor;
  const struct comparisons *log = &pass->engine->search.tracer.log;
  pass->end_ns = executor->now_ns + (uint64_t)BUDGETS_PER_PASS * budget_ns;
  pass->end_run = executor->channel->tally.runs + LEAST_RUNS_PER_PASS;
  for (uint32_t i = 0; i < pass->input.size; i++)
    pass->bytes[pass->input.data[i] / 64] |= (uint64_t)1 << pass->input.data[i] % 64;
  for (uint32_t i = log->count; i && !is_over(pass); i--)
    try_comparison(pass, &log->items[i - 1]);
}

void study(struct engine *engine, struct mutation *m, struct bytes seed, uint32_t budget_ns) {
  struct executor *executor = &engine->executor;
  struct search *search = &engine->search;
  if (search->runs / RUNS_PER_ROUND != search->study_round) {
    search->study_round = search->runs / RUNS_PER_ROUND;
    for (uint32_t i = 0; i < COUNT_OF(search->tracer.tries); i++)
      search->tracer.tries[i] -= search->tracer.tries[i] / 4;
  }
  if (must_stop(executor) || !judge_traced(engine, seed, TRACE_ALL))
    return;
  bool guarded = !(search->without & KRAKEN_CHECKSUMS) && checksums_probe(engine, m, seed);
  struct pass first = {engine, m, seed, guarded, .may_defer = !guarded};
  run_pass(&first, budget_ns);
  if (first.deferred && !(search->without & KRAKEN_COLOURING)) {
    struct pass second = {engine, m, colour(engine, seed), .guarded = guarded};
    if (!must_stop(executor) && judge_traced(engine, second.input, TRACE_ALL))
      run_pass(&second, budget_ns);
  }
  charge(executor, 0); // the thinking since the last run
}
