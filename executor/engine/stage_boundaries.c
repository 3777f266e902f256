// This file makes a small change to an input, and sees how far that moves the operands of each
// range check. It then repeats the change as often as would close the gap.
#include "engine/stage_boundaries.h"

#include "engine/checksums.h"
#include "engine/cmp_encode.h"
#include "engine/extrapolate.h"
#include "engine/mutate.h"
#include "runtime/abi.h"

enum {
  TIME_SHARE = 16,         // the stage gets one part in so many of the time
  CANDIDATES = 8,          // the most promising of so many checks gets the turn
  MOST_EXTRAPOLATIONS = 3, // of one change
  LEAST_RUNS_PER_TURN = 16,
  MOST_PLACES = 4,
};

// A turn is one job's work. It starts from the input that is nearest to one check's boundary.
struct turn {
  struct boundaries *state;
  const struct job *job;
  struct range_checks *checks;
  struct mutation m;
  uint32_t check;
  uint64_t end_ns, end_run;
};

static bool is_over(const struct turn *turn) {
  const struct dispatcher *dispatcher = turn->job->dispatcher;
  return must_stop(dispatcher) || sanitizer_queue_is_full(dispatcher->channel) ||
         (dispatcher->now_ns >= turn->end_ns && dispatcher->channel->stats.runs >= turn->end_run);
}

static struct bytes base_of(const struct boundaries *state) {
  return (struct bytes){state->base, state->base_size};
}

static bool has_input(const struct boundaries *state, const struct approach *approach) {
  return approach->best_gap &&
         state->kept_size - approach->input_at <= sizeof state->kept - LONGEST_BOUNDARY_INPUT;
}

static struct bytes input_of(const struct boundaries *state, const struct approach *approach) {
  return (struct bytes){state->kept + approach->input_at % sizeof state->kept,
                        approach->input_size};
}

// This returns the input's place among the kept bytes.
static uint64_t keep(struct boundaries *state, struct bytes input) {
  uint64_t room = sizeof state->kept - state->kept_size % sizeof state->kept;
  state->kept_size += room < input.size ? room : 0;
  bytes_move(state->kept + state->kept_size % sizeof state->kept, input.data, input.size);
  state->kept_size += input.size;
  return state->kept_size - input.size;
}

// This keeps the input of the last run for each check whose gap it has narrowed.
static void keep_if_nearer(struct turn *turn, struct bytes input) {
  struct boundaries *state = turn->state;
  uint64_t at = UINT64_MAX;
  for (uint32_t i = 0; i < turn->checks->made_count; i++) {
    struct approach *approach = &state->approaches[turn->checks->made[i]];
    uint64_t gap = gap_size(turn->checks->items[turn->checks->made[i]].gap);
    if (has_input(state, approach) &&
        (gap > approach->best_gap ||
         (gap == approach->best_gap &&
          input.size >= approach->input_size - approach->input_size / 4)))
      continue;
    if (gap < approach->best_gap - approach->best_gap / 4)
      approach->turns /= 2, approach->extrapolations /= 2;
    at = at == UINT64_MAX ? keep(state, input) : at;
    approach->best_gap = gap, approach->input_at = at, approach->input_size = input.size;
  }
}

// This returns whether the input ran to its end.
static bool measure(struct turn *turn, struct bytes input) {
  struct evaluator *evaluator = turn->job->evaluator;
  if (must_stop(evaluator->dispatcher) || !evaluate_traced(evaluator, input, TRACE_RANGES))
    return false;
  if (turn->checks->has_new_side)
    sanitizer_queue_add(evaluator->dispatcher->channel, evaluator->dispatcher->run.input);
  if (input.size <= LONGEST_BOUNDARY_INPUT)
    keep_if_nearer(turn, input);
  return true;
}

static bool measure_mutant(struct turn *turn) {
  const struct job *job = turn->job;
  struct bytes base = base_of(turn->state);
  if (must_stop(job->dispatcher) || !job_allows(job, base, mutation_input(&turn->m)))
    return false;
  if (job->checksums->any_proven && rng_one_in(turn->m.rng, 2))
    checksums_fix_and_evaluate(job->checksums, job->evaluator, &turn->m);
  bool has_run = measure(turn, mutation_input(&turn->m));
  job_note_cost(job, base, mutation_input(&turn->m));
  return has_run;
}

// An operand that is in the input as it is can be given its value at once.
static void substitute(struct turn *turn, struct range_check check) {
  struct bytes base = base_of(turn->state);
  for (uint32_t side = !!(check.shape & KRAKEN_COMPARE_CONSTANT); side < 2; side++) {
    struct comparison c = {
        .kind = COMPARED_INTEGERS,
        .width = check.shape % KRAKEN_COMPARE_CONSTANT,
        .integers = {side ? check.b : check.a, side ? check.b + check.gap : check.a - check.gap}};
    for (uint32_t encoding = 0; encoding < ENCODINGS; encoding++) {
      struct substitution substitution;
      if (!substitution_encode(&substitution, &c, 0, encoding, 0))
        continue;
      uint32_t at =
          substitution_find_around(&substitution, base, rng_below(turn->m.rng, base.size));
      for (uint32_t i = 0; i < MOST_PLACES && at != NOWHERE; i++) {
        mutation_reset(&turn->m, base);
        if (substitution_apply(&substitution, &turn->m, at))
          measure_mutant(turn);
        if (turn->checks->items[turn->check].reached != check.reached)
          return;
        at = substitution_find(&substitution, base, at + 1);
      }
    }
  }
}

static bool start_from(struct turn *turn, struct bytes input) {
  struct boundaries *state = turn->state;
  bytes_move(state->base, input.data, state->base_size = input.size);
  if (!measure(turn, base_of(state)))
    return false;
  state->base_stamp = turn->checks->stamp;
  for (uint32_t i = 0; i < turn->checks->made_count; i++) {
    struct approach *approach = &state->approaches[turn->checks->made[i]];
    approach->base_stamp = state->base_stamp;
    approach->base_gap = turn->checks->items[turn->checks->made[i]].gap;
  }
  return true;
}

// This returns how often the last run's change must be made to close a check's gap, or 0.
static int64_t times_to_close(const struct turn *turn, uint32_t index) {
  const struct approach *approach = &turn->state->approaches[index];
  const struct range_check *check = &turn->checks->items[index];
  int64_t step = (int64_t)((uint64_t)approach->base_gap - (uint64_t)check->gap);
  if (approach->base_stamp != turn->state->base_stamp || check->reached == BOTH_SIDES || !step ||
      approach->base_gap == INT64_MIN)
    return 0;
  return approach->base_gap / step;
}

static void follow_change(struct turn *turn, const struct change *change) {
  int64_t times[MOST_EXTRAPOLATIONS];
  uint32_t count = 0;
  // The last checks come first, since they are the deepest.
  for (uint32_t i = turn->checks->made_count; i-- && count < COUNT_OF(times);) {
    uint32_t index = turn->checks->made[i];
    struct approach *approach = &turn->state->approaches[index];
    times[count] = times_to_close(turn, index);
    if (times[count])
      approach->sensitive_at = change->at;
    if ((uint64_t)times[count] > 1 &&
        (index == turn->check || is_due(approach->extrapolations, turn->m.rng)) &&
        extrapolate(&turn->m, change, times[count])) {
      count_try(&approach->extrapolations, true);
      count++;
    }
  }
  for (uint32_t i = 0; i < count; i++)
    if (extrapolate(&turn->m, change, times[i]))
      measure_mutant(turn);
}

// The best changes are those that can be made many times over: a step of one, or a repeated block.
static void make_small_change(struct turn *turn) {
  static mutator *const others[] = {mutate_flip_bit, mutate_set_number, mutate_erase_block,
                                    mutate_resize_field};
  struct mutation *m = &turn->m;
  uint32_t near = turn->state->approaches[turn->check].sensitive_at + rng_below(m->rng, 5) - 2;
  uint32_t at = near < m->size && rng_one_in(m->rng, 3) ? near : rng_below(m->rng, m->size);
  struct mutation_stack stack;
  if (m->size && rng_one_in(m->rng, 4))
    m->data[at] += rng_one_in(m->rng, 3) ? -1 : 1;
  else if (m->size && rng_one_in(m->rng, 3))
    insert_copy(m, at, at, rng_one_in(m->rng, 3) ? 1 : pick_length(m, min_u32(32, m->size - at)));
  else if (rng_one_in(m->rng, 3) || !others[rng_below(m->rng, COUNT_OF(others))](m))
    mutate_stacked(turn->job->weights, m, rng_below(m->rng, 2), &stack);
}

static void probe(struct turn *turn) {
  struct boundaries *state = turn->state;
  mutation_reset(&turn->m, base_of(state));
  make_small_change(turn);
  struct bytes changed = {state->probe, turn->m.size};
  bytes_move(state->probe, turn->m.data, turn->m.size);
  if (measure_mutant(turn)) {
    struct change change = change_between(base_of(state), changed);
    follow_change(turn, &change);
  }
}

// A check is promising if its gap is narrow, and if it has had few turns.
static uint32_t pick_check(const struct turn *turn) {
  uint32_t best = KRAKEN_NONE, least_cost = UINT32_MAX;
  for (uint32_t i = 0, found = 0; i < 4 * CANDIDATES && found < CANDIDATES && turn->checks->count;
       i++) {
    uint32_t index = rng_below(turn->m.rng, turn->checks->count);
    const struct approach *approach = &turn->state->approaches[index];
    if (turn->checks->items[index].reached == BOTH_SIDES || !has_input(turn->state, approach))
      continue;
    uint32_t cost =
        (1 + approach->turns) * (8 + 64 - (uint32_t)__builtin_clzll(approach->best_gap));
    best = cost < least_cost ? index : best;
    least_cost = min_u32(cost, least_cost);
    found++;
  }
  return best;
}

static void approach_boundary(struct turn *turn) {
  struct approach *approach = &turn->state->approaches[turn->check];
  const struct range_check *check = &turn->checks->items[turn->check];
  count_try(&approach->turns, true);
  while (!is_over(turn) && check->reached != BOTH_SIDES && has_input(turn->state, approach)) {
    uint64_t input_at = approach->input_at;
    if (!start_from(turn, input_of(turn->state, approach)) ||
        approach->base_stamp != turn->state->base_stamp) {
      approach->best_gap = 0; // The input does not always make the check.
      return;
    }
    if (!(check->shape & KRAKEN_COMPARE_POINTERS) &&
        is_due(4 * approach->substitutions, turn->m.rng)) {
      count_try(&approach->substitutions, true);
      substitute(turn, *check);
    }
    while (!is_over(turn) && check->reached != BOTH_SIDES && approach->input_at == input_at)
      probe(turn);
  }
}

// This traces the entries that are new to the stage, which other workers may have found.
static void survey_corpus(struct turn *turn) {
  const struct kraken_shared_corpus *corpus = turn->m.shared_corpus;
  uint32_t *next = &turn->state->surveyed;
  for (; *next < turn->m.entry_count && !is_over(turn); ++*next)
    if (corpus->entries[*next].own_edge_count && !turn->job->dispatcher->focus)
      measure(turn, entry_input(corpus, *next));
}

bool stage_boundaries(struct boundaries *state, const struct job *job) {
  const struct dispatcher *dispatcher = job->dispatcher;
  const struct kraken_channel *channel = dispatcher->channel;
  if (state->spent_ns * TIME_SHARE > dispatcher->now_ns)
    return false;
  uint64_t start_ns = dispatcher->now_ns;
  struct turn turn = {state,
                      job,
                      &job->evaluator->cmp_trace->range_checks,
                      job->mutation,
                      .end_ns = dispatcher->now_ns + job->budget_ns,
                      .end_run = channel->stats.runs + LEAST_RUNS_PER_TURN};
  turn.m.capacity = min_u32(channel->setup.max_size, LONGEST_BOUNDARY_INPUT);
  measure(&turn, job->input);
  survey_corpus(&turn);
  while (!is_over(&turn) && (turn.check = pick_check(&turn)) != KRAKEN_NONE)
    approach_boundary(&turn);
  state->spent_ns += dispatcher->now_ns - start_ns;
  return true;
}
