#include "engine/job.h"

#include "engine/checksums.h"
#include "engine/climb.h"
#include "engine/custom.h"
#include "engine/execute.h"
#include "engine/judge.h"
#include "engine/study.h"
#include "engine/window.h"

enum {
  // Short inputs are quick, and each mutation of one is likelier to matter. The limit grows by an
  // eighth after so many runs per byte without a find.
  FIRST_LENGTH_LIMIT = 1024,
  BARREN_RUNS_PER_BYTE = 4,
  LEAST_ROOM = 32,          // for a seed that is over the limit
  LEAST_CUSTOM_ROOM = 4096, // as libFuzzer gives a harness's mutator
  // Progress has stalled after this many runs without a find, if they are this part of all runs.
  STALL_RUNS = 20000,
  STALL_PART = 8,
  JOBS_OF_CREDIT = 32,
  CROSS_OVER_ODDS = 8, // of a job, for a harness that has only that
};

void job_init(struct search *search, uint32_t without) {
  search->without = without;
  search->length_limit = FIRST_LENGTH_LIMIT;
  search->stages.count = STAGE_COUNT;
  havoc_init(&search->havoc, without);
}

static struct arm account(const struct engine *engine) {
  return (struct arm){engine->finds.reward, engine->executor.now_ns, 0};
}

static struct arm since(const struct engine *engine, struct arm start) {
  struct arm now = account(engine);
  return (struct arm){now.reward - start.reward, now.cost_ns - start.cost_ns, 0};
}

static inline void pay(struct engine *engine, const struct recipe *recipe, struct arm start) {
  struct search *search = &engine->search;
  struct arm result = since(engine, start);
  havoc_pay(&search->havoc, recipe, result);
  if (result.reward >= BANDIT_FIND && recipe->token.size &&
      !(search->without & KRAKEN_TOKEN_WEIGHTS))
    tokens_reward(&search->tokens, recipe->token);
}

// The window has seen something new in these inputs, but not in which.
static void look_again(struct engine *engine, uint32_t count) {
  const struct skimmed *items = engine->search.window.items;
  for (uint32_t i = 0; i < count && !must_stop(&engine->executor); i++) {
    struct arm start = account(engine);
    if (skim(engine, items[i].input) && !must_stop(&engine->executor))
      judge(engine, items[i].input);
    pay(engine, &items[i].recipe, start);
  }
}

static void watch_for_smaller(struct engine *engine, struct bytes seed, uint32_t index) {
  struct search *search = &engine->search;
  for (; search->entry_count < engine->executor.channel->batch.entry_count; search->entry_count++) {
    uint32_t old = engine->arena->entries[search->entry_count].replaces;
    if (old != KRAKEN_NONE)
      search->replaced[old] = true;
  }
  struct shrinker *shrinker = &search->shrinker;
  const struct kraken_entry *entry = &engine->arena->entries[index];
  shrinker->features = (const uint32_t *)((const uint8_t *)engine->arena + entry->offset);
  shrinker->feature_count = entry->own_count;
  shrinker->below = entry->own_count && !search->replaced[index] ? seed.size : 0;
}

static void mutate_often(struct engine *engine, struct mutation *m, struct bytes seed,
                         enum stage stage, uint64_t end_ns) {
  struct search *search = &engine->search;
  struct shrinker *shrinker = &search->shrinker;
  bool skimming = stage == STAGE_PLAIN && window_open(engine);
  while (engine->executor.now_ns < end_ns && !must_stop(&engine->executor)) {
    struct arm start = account(engine);
    struct recipe recipe;
    mutation_reset(m, seed);
    havoc_mutate(&search->havoc, m, bandit_pick(&search->havoc.depths, m->rng), &recipe);
    uint32_t suspects = 0;
    if (skimming)
      suspects = window_skim(engine, mutation_input(m), &recipe);
    else if (stage == STAGE_REPAIRED)
      checksums_judge(engine, m);
    else
      judge(engine, mutation_input(m));
    pay(engine, &recipe, start);
    if (shrinker->beaten && m->size < shrinker->below) {
      bytes_move(shrinker->best, m->data, m->size);
      seed = (struct bytes){shrinker->best, shrinker->below = m->size};
    }
    look_again(engine, suspects);
  }
  if (skimming)
    look_again(engine, window_sweep(engine));
}

static void mutate_and_shrink(struct engine *engine, struct mutation *m, struct bytes seed,
                              uint32_t entry, uint32_t budget_ns) {
  struct search *search = &engine->search;
  enum stage stage = STAGE_PLAIN;
  if (search->checksums.any_proven) {
    uint32_t plain = bandit_merit(&search->stages, STAGE_PLAIN);
    uint32_t repaired = bandit_merit(&search->stages, STAGE_REPAIRED);
    stage = rng_below(m->rng, 2 * plain + repaired) < repaired ? STAGE_REPAIRED : STAGE_PLAIN;
  }
  if (entry != KRAKEN_NONE && !(search->without & KRAKEN_SHRINKING))
    watch_for_smaller(engine, seed, entry);
  struct arm start = account(engine);
  mutate_often(engine, m, seed, stage, start.cost_ns + budget_ns);
  struct arm result = since(engine, start);
  bandit_pay(&search->stages, stage, result);

  // At the mean yield, studies get a fifth of the time; at best, half.
  uint64_t merit = min_u32(bandit_merit(&search->stages, STAGE_STUDY), 2 * BANDIT_FIND);
  search->study_credit_ns += (int64_t)(result.cost_ns * merit * merit >> 22);
  if (search->study_credit_ns > (int64_t)budget_ns * JOBS_OF_CREDIT)
    search->study_credit_ns = (int64_t)budget_ns * JOBS_OF_CREDIT;

  uint32_t size = search->shrinker.below;
  if (size && size < seed.size - seed.size / 8 && !must_stop(&engine->executor))
    judge_successor(engine, (struct bytes){search->shrinker.best, size}, entry);
  search->shrinker.below = 0;
}

static void consider_study(struct engine *engine, struct mutation m, struct bytes seed,
                           uint32_t entry, uint32_t budget_ns) {
  struct search *search = &engine->search;
  bool again = entry != KRAKEN_NONE && search->studied[entry];
  if (search->without & KRAKEN_COMPARISONS || search->study_credit_ns < again * 8LL * budget_ns ||
      (again && !rng_one_in(m.rng, 4)))
    return;
  if (entry != KRAKEN_NONE)
    search->studied[entry] = true;
  struct arm start = account(engine);
  m.capacity = engine->executor.channel->setup.max_size;
  study(engine, &m, seed, budget_ns);
  struct arm result = since(engine, start);
  bandit_pay(&search->stages, STAGE_STUDY, result);
  search->study_credit_ns -= (int64_t)result.cost_ns;
}

static void take_stock(struct search *search, uint64_t runs, bool found) {
  search->runs += runs;
  if (found)
    search->last_find_run = search->last_growth_run = search->runs;
  if (!(search->without & KRAKEN_LENGTH_GROWTH) &&
      search->runs - search->last_growth_run >
          (uint64_t)search->length_limit * BARREN_RUNS_PER_BYTE) {
    search->last_growth_run = search->runs;
    search->length_limit = min_u32(KRAKEN_MAX_INPUT, search->length_limit / 8 * 9);
  }
  havoc_refresh(&search->havoc);
  bandit_refresh(&search->stages);
}

static bool has_stalled(const struct search *search) {
  uint64_t barren = search->runs - search->last_find_run;
  return barren > STALL_RUNS && barren > search->runs / STALL_PART;
}

void job_run(struct engine *engine, struct bytes seed, uint32_t entry, uint32_t budget_ns) {
  struct search *search = &engine->search;
  const struct kraken_channel *channel = engine->executor.channel;
  struct mutation m = {
      .data = engine->candidate,
      .capacity =
          min_u32(channel->setup.max_size, max_u32(search->length_limit, seed.size + LEAST_ROOM)),
      .rng = &engine->rng,
      .tokens = &search->tokens,
      .phrases = &search->phrases,
      .log = &search->tracer.log,
      .arena = engine->arena,
      .entry_count = channel->batch.entry_count,
  };
  uint64_t runs = channel->tally.runs, reward = engine->finds.reward;
  // A harness that has a mutator may count on getting only what that makes.
  const struct custom *custom = &engine->custom;
  if (custom->has_mutator || (custom->has_cross_over && rng_one_in(m.rng, CROSS_OVER_ODDS))) {
    m.capacity = min_u32(channel->setup.max_size, max_u32(m.capacity, LEAST_CUSTOM_ROOM));
    custom_fuzz(engine, &m, seed, budget_ns);
  } else {
    consider_study(engine, m, seed, entry, budget_ns);
    if (has_stalled(search) && !(search->without & KRAKEN_VALUE_PROFILE) && rng_one_in(m.rng, 4))
      climb(engine, &m, seed, budget_ns);
    else
      mutate_and_shrink(engine, &m, seed, entry, budget_ns);
  }
  take_stock(search, channel->tally.runs - runs, engine->finds.reward != reward);
}
