#include "engine/climb.h"

#include "engine/execute.h"
#include "engine/judge.h"
#include "engine/mutate.h"

enum { CLIMBS_PER_ROUND = 4096 }; // then records are forgotten, as some are dead ends

static struct bytes input_of(const struct foothold *foothold) {
  return (struct bytes){foothold->data, foothold->size};
}

static void move_to(struct foothold *foothold, struct bytes input) {
  foothold->size = input.size;
  bytes_move(foothold->data, input.data, input.size);
}

// Null stands for the job's own input.
static struct foothold *pick_start(struct climbs *climbs, struct rng *rng) {
  if (climbs->fresh_count)
    return &climbs->footholds[climbs->fresh[--climbs->fresh_count]];
  if (climbs->used_count && rng_one_in(rng, 2))
    return &climbs->footholds[climbs->used[rng_below(rng, climbs->used_count)]];
  return NULL;
}

static void keep(struct climbs *climbs, uint32_t goal, struct bytes input) {
  uint16_t index = goal % COUNT_OF(climbs->footholds);
  struct foothold *foothold = &climbs->footholds[index];
  if (!foothold->used)
    climbs->used[climbs->used_count++] = index;
  foothold->used = true;
  foothold->goal = goal;
  move_to(foothold, input);
  uint32_t waiting = 0;
  while (waiting < climbs->fresh_count && climbs->fresh[waiting] != index)
    waiting++;
  if (waiting == climbs->fresh_count && waiting < COUNT_OF(climbs->fresh))
    climbs->fresh[climbs->fresh_count++] = index;
}

static void take_step(const struct havoc *havoc, struct mutation *m) {
  static mutator *const small[] = {mutate_flip_bit, mutate_set_byte, mutate_add_to_integer};
  struct recipe recipe;
  uint32_t pick = rng_below(m->rng, COUNT_OF(small) + 1);
  if (pick == COUNT_OF(small) || !small[pick](m))
    havoc_mutate(havoc, m, rng_below(m->rng, 2), &recipe);
}

void climb(struct engine *engine, struct mutation *m, struct bytes seed, uint32_t budget_ns) {
  struct executor *executor = &engine->executor;
  struct tracer *tracer = &engine->search.tracer;
  struct climbs *climbs = &engine->search.climbs;
  if (++climbs->total % CLIMBS_PER_ROUND == 0)
    bytes_fill(tracer->closest, 0, sizeof tracer->closest);
  // A job keeps to one goal, since a step toward one is often a step away from another.
  struct foothold *foothold = pick_start(climbs, m->rng);
  tracer->watched = foothold ? foothold->goal : KRAKEN_NONE;
  for (uint64_t end = executor->now_ns + budget_ns;
       executor->now_ns < end && !must_stop(executor);) {
    struct bytes base = foothold ? input_of(foothold) : seed;
    m->capacity = max_u32(m->capacity, base.size);
    mutation_reset(m, base);
    take_step(&engine->search.havoc, m);
    if (!judge_traced(engine, mutation_input(m), TRACE_CLOSENESS) ||
        m->size > sizeof foothold->data)
      continue;
    // Sideways steps cross plateaus, and shed the bytes that do not matter.
    if (foothold && tracer->held && m->size <= foothold->size)
      move_to(foothold, mutation_input(m));
    for (uint32_t i = 0; i < min_u32(tracer->closer_count, COUNT_OF(tracer->closer)); i++)
      keep(climbs, tracer->closer[i], mutation_input(m));
  }
}
