// This file mutates the best inputs in small steps, and keeps those that come closer.
#include "engine/stage_value_profile.h"

#include "engine/mutate.h"

enum {
  JOBS_PER_ROUND = 4096, // then the closest results are forgotten, as some are dead ends
  // The search has stalled after this many runs without a find, if they are this part of all runs.
  STALL_RUNS = 20000,
  STALL_PART = 8,
};

static bool has_stalled(struct progress progress) {
  uint64_t runs = progress.runs - progress.last_find_run;
  return runs > STALL_RUNS && runs > progress.runs / STALL_PART;
}

static struct bytes input_of(const struct best_input *best) {
  return (struct bytes){best->data, best->size};
}

static void move_to(struct best_input *best, struct bytes input) {
  best->size = input.size;
  bytes_move(best->data, input.data, input.size);
}

// This returns null for the job's own input.
static struct best_input *pick_start(struct value_profile *state, struct rng *rng) {
  if (state->improved_count)
    return &state->best[state->improved[--state->improved_count]];
  if (state->used_count && rng_one_in(rng, 2))
    return &state->best[state->used[rng_below(rng, state->used_count)]];
  return NULL;
}

static void keep(struct value_profile *state, uint32_t cmp_target, struct bytes input) {
  uint16_t index = cmp_target % COUNT_OF(state->best);
  struct best_input *best = &state->best[index];
  if (!best->used)
    state->used[state->used_count++] = index;
  state->idle_jobs = 0;
  best->used = true;
  best->cmp_target = cmp_target;
  best->difference = UINT64_MAX;
  move_to(best, input);
  uint32_t waiting = 0;
  while (waiting < state->improved_count && state->improved[waiting] != index)
    waiting++;
  if (waiting == state->improved_count && waiting < COUNT_OF(state->improved))
    state->improved[state->improved_count++] = index;
}

// This returns the kind of step that it took. The kind that worked last is often tried again.
static uint8_t take_step(const struct mutator_weights *weights, struct mutation *m,
                         const struct best_input *best) {
  static mutator *const small[] = {mutate_flip_bit, mutate_set_byte, mutate_add_to_integer};
  struct mutation_stack stack;
  uint32_t pick =
      best && rng_one_in(m->rng, 2) ? best->step : rng_below(m->rng, COUNT_OF(small) + 1);
  if (pick == COUNT_OF(small) || !small[pick](m))
    mutate_stacked(weights, m, rng_below(m->rng, 2), &stack);
  return (uint8_t)pick;
}

// Closeness is coarse, so a job also follows the exact difference at its own target. Sideways steps
// cross plateaus, and shed the bytes that do not matter.
static void follow(struct value_profile *state, struct best_input *best,
                   const struct cmp_trace *cmp_trace, struct bytes input, uint8_t step) {
  bool is_closer = cmp_trace->matched_closest && cmp_trace->difference < best->difference;
  bool is_level = cmp_trace->matched_closest && cmp_trace->difference == best->difference;
  if (is_closer && best->difference != UINT64_MAX) {
    best->step = step;
    state->idle_jobs = 0;
  }
  if (is_closer || (is_level && input.size <= best->size)) {
    best->difference = cmp_trace->difference;
    move_to(best, input);
  }
}

void value_profile_climb(struct value_profile *state, const struct job *job) {
  struct cmp_trace *cmp_trace = job->evaluator->cmp_trace;
  struct mutation mutation = job->mutation, *m = &mutation;
  state->idle_jobs++;
  if (++state->jobs % JOBS_PER_ROUND == 0)
    bytes_fill(cmp_trace->closest, 0, sizeof cmp_trace->closest);
  // A job keeps to one comparison target, since a step toward one is often a step away from
  // another.
  struct best_input *best = pick_start(state, m->rng);
  cmp_trace->watched = best ? best->cmp_target : KRAKEN_NONE;
  uint64_t end_ns = job->dispatcher->now_ns + job->budget_ns;
  while (has_time(job->dispatcher, end_ns)) {
    struct bytes base = best ? input_of(best) : job->input;
    // What is compared may be a length or a count, so the input is given room to grow.
    uint32_t room = min_u32(2 * base.size, job->dispatcher->channel->setup.max_size);
    m->capacity = max_u32(max_u32(m->capacity, base.size), min_u32(room, sizeof best->data));
    mutation_reset(m, base);
    uint8_t step = take_step(job->weights, m, best);
    if (!job_allows(job, base, mutation_input(m)))
      continue;
    bool has_run = evaluate_traced(job->evaluator, mutation_input(m), TRACE_CLOSENESS);
    job_note_cost(job, base, mutation_input(m));
    if (!has_run || m->size > sizeof best->data)
      continue;
    if (best)
      follow(state, best, cmp_trace, mutation_input(m), step);
    for (uint32_t i = 0; i < min_u32(cmp_trace->closer_count, COUNT_OF(cmp_trace->closer)); i++)
      keep(state, cmp_trace->closer[i], mutation_input(m));
  }
}

void value_profile_restart(struct value_profile *state, struct cmp_trace *cmp_trace) {
  for (uint32_t i = 0; i < state->used_count; i++)
    cmp_trace->closest[state->best[state->used[i]].cmp_target] = 0;
  state->idle_jobs = 0;
}

bool stage_value_profile(struct value_profile *state, const struct job *job) {
  if (!has_stalled(job->progress) || !rng_one_in(job->mutation.rng, 4))
    return false;
  value_profile_climb(state, job);
  return true;
}
