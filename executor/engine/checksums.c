#include "engine/checksums.h"

#include "engine/execute.h"
#include "engine/judge.h"
#include "engine/swaps.h"

enum {
  // A site's trust. It rises when patching its operand makes it pass, and falls when that fails.
  ON_TRIAL = 1,
  TRUST_PER_SUCCESS = 16,
  MOST_SUSPECTS = 16,
  PROBES = 12,
  // Mending an inner checksum breaks those around it, so n levels take 2^n - 1 patches.
  MOST_PATCHES = 32,
  MOST_MISSES = 3,
};

static const uint64_t probe_goal = UINT64_MAX - 1; // stands for a value, in the count of tries

struct patch {
  uint32_t site;
  uint64_t stored; // the operand that was replaced
  struct checksum_place place;
};

// Which operand is the stored one is not known, nor, if it is a common value, where.
static bool make_patch(struct mutation *m, const struct comparison *c, struct checksum_place guess,
                       struct patch *patch) {
  for (uint32_t way = 0; way < 2 * SPELLINGS; way++) {
    struct swap swap;
    uint32_t side = way / SPELLINGS ^ guess.side;
    if (!swap_spell(&swap, c, side, way % SPELLINGS, 0) || swap.from_size < 2)
      continue;
    uint32_t at = swap_find_around(&swap, mutation_input(m), guess.at);
    *patch = (struct patch){c->site, operand_hash(c, side), {at, side}};
    if (at != NOWHERE)
      return swap_apply(&swap, m, at);
  }
  return false;
}

static bool missed(const struct tracer *tracer, const struct patch *patch) {
  const struct comparison *c = tracer->failures.items;
  return tracer->failures.count && c->site == patch->site &&
         operand_hash(c, patch->place.side) == patch->stored;
}

static void settle(struct search *search, const struct patch *patch, bool success) {
  uint8_t *trust = &search->tracer.trust[site_index(patch->site)];
  if (success) {
    *trust = (uint8_t)min_u32(UINT8_MAX, *trust + TRUST_PER_SUCCESS);
    search->checksums.places[site_index(patch->site)] = patch->place;
    search->checksums.any_proven = true;
  } else if (*trust > ON_TRIAL && --*trust == ON_TRIAL) {
    *trust = 0;
  }
}

// Merely getting back to the `original` proves nothing: a magic number can be mended that way too.
static void mend(struct engine *engine, struct mutation *m, struct bytes original) {
  struct search *search = &engine->search;
  const struct tracer *tracer = &search->tracer;
  struct patch patches[MOST_PATCHES];
  uint32_t count = 0, misses = 0;
  if (!judge_traced(engine, mutation_input(m), TRACE_CHECKSUMS) || !tracer->failures.count)
    return;
  uint32_t passes = tracer->passes;
  while (tracer->failures.count && count < MOST_PATCHES && misses <= MOST_MISSES &&
         !must_stop(&engine->executor)) {
    const struct comparison *failure = tracer->failures.items;
    struct checksum_place guess = search->checksums.places[site_index(failure->site)];
    if (misses)
      guess = (struct checksum_place){rng_below(m->rng, m->size), rng_below(m->rng, 2)};
    struct bytes backup = {search->checksums.backup, m->size};
    bytes_move(search->checksums.backup, m->data, m->size);
    if (!make_patch(m, failure, guess, &patches[count]))
      break;
    if (!judge_traced(engine, mutation_input(m), TRACE_CHECKSUMS))
      return;
    if (missed(tracer, &patches[count])) {
      settle(search, &patches[count], false);
      mutation_reset(m, backup);
      misses++;
      if (must_stop(&engine->executor) || !judge_traced(engine, backup, TRACE_CHECKSUMS))
        return;
    } else {
      count++;
    }
  }
  bool success = !tracer->failures.count && tracer->passes > passes &&
                 !(m->size == original.size && bytes_equal(m->data, original.data, m->size));
  while (count)
    settle(search, &patches[--count], success);
}

void checksums_judge(struct engine *engine, struct mutation *m) {
  mend(engine, m, (struct bytes){0});
}

// A checksum's site sees nothing but equal operands in a good input, and they are in that input.
static bool is_suspect(const struct tracer *tracer, const struct comparison *c, struct bytes seed) {
  struct swap swap;
  if (tracer->sites[site_index(c->site)].unequal)
    return false;
  for (uint32_t spelling = 0; spelling < SPELLINGS; spelling++)
    if (swap_spell(&swap, c, 0, spelling, 0) && swap.from_size >= 2 &&
        swap_find(&swap, seed, 0) != NOWHERE)
      return true;
  return false;
}

bool checksums_probe(struct engine *engine, struct mutation *m, struct bytes seed) {
  struct tracer *tracer = &engine->search.tracer;
  uint32_t suspects[MOST_SUSPECTS], count = 0;
  bool guarded = false;
  for (uint32_t i = 0; i < tracer->log.count && count < MOST_SUSPECTS; i++) {
    const struct comparison *c = &tracer->log.items[i];
    if (!is_two_sided(c) || !came_out_equal(c))
      continue;
    uint8_t *trust = &tracer->trust[site_index(c->site)];
    uint8_t *tries = &tracer->tries[goal_index(c->site, probe_goal)];
    guarded |= *trust > ON_TRIAL;
    if (!*trust && is_due(*tries, m->rng) && is_suspect(tracer, c, seed)) {
      *trust = ON_TRIAL;
      count_try(tries, 1);
      suspects[count++] = site_index(c->site);
    }
  }
  for (int probe = 0; count && seed.size && probe < PROBES && !must_stop(&engine->executor);
       probe++) {
    mutation_reset(m, seed);
    m->data[rng_below(m->rng, m->size)] ^= 1U << rng_below(m->rng, 8);
    mend(engine, m, seed);
  }
  while (count) {
    uint8_t *trust = &tracer->trust[suspects[--count]];
    guarded |= *trust > ON_TRIAL;
    *trust = *trust > ON_TRIAL ? *trust : 0;
  }
  return guarded;
}
