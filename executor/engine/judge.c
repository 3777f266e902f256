#include "engine/judge.h"

#include "engine/execute.h"
#include "engine/faults.h"
#include "engine/paths.h"

// A new count of a known edge is seldom a step forward.
enum { REWARD_EDGE = BANDIT_FIND, REWARD_BUCKET = BANDIT_FIND / 8 };

enum { REPLAYS_OF_A_HANG = 3 }; // by triage, on the same cores

// What to learn from a run.
struct view {
  const uint8_t *known;
  struct features *unknown;
  bool hot_only;
};

static bool observe(struct engine *engine, struct run run, struct view view);

// The patience lasts until the input has been judged.
static bool retry_patiently(struct engine *engine, struct run run, struct view view) {
  struct executor *executor = &engine->executor;
  uint64_t start = executor->now_ns;
  executor->retrying = true;
  bool ran = observe(engine, run, view);
  engine->faults.recheck_ns += (executor->now_ns - start) * (ran ? 1 : 1 + REPLAYS_OF_A_HANG);
  return ran;
}

// Returns whether the input ran to its end.
static inline bool observe(struct engine *engine, struct run run, struct view view) {
  struct executor *executor = &engine->executor;
  struct shrinker *shrinker = &engine->search.shrinker;
  enum kraken_outcome outcome = execute(executor, run);
  shrinker->beaten = outcome == KRAKEN_RAN && run.input.size < shrinker->below &&
                     coverage_has(&engine->coverage, shrinker->features, shrinker->feature_count);
  if (outcome >= KRAKEN_CRASHED)
    return faults_handle(engine, outcome) && !must_stop(executor) &&
           retry_patiently(engine, run, view);
  executor->channel->tally.rejected += outcome == KRAKEN_REJECTED;
  if (paths_are_wanted(executor->channel))
    paths_consider(engine, view.hot_only);
  if (view.hot_only)
    coverage_collect_hot(&engine->coverage, view.known, view.unknown);
  else
    coverage_collect(&engine->coverage, view.known, view.unknown);
  charge(executor, engine->coverage.hits);
  return outcome == KRAKEN_RAN;
}

// Fills `engine->all` and the region flags. Returns false unless the input can then be posted.
static bool observe_whole(struct engine *engine, struct bytes input) {
  struct kraken_channel *channel = engine->executor.channel;
  coverage_clear_regions(&engine->coverage);
  if (channel->tally.runs >= channel->batch.max_runs ||
      !observe(engine, (struct run){.input = input},
               (struct view){engine->coverage.blank, &engine->all, false}))
    return false;
  size_t lists = (size_t)engine->all.count + engine->news.count + engine->coverage.region_end;
  return sizeof(struct kraken_find) + (lists + 1) * sizeof(uint32_t) + input.size <=
         KRAKEN_OUTBOX_BYTES - (size_t)channel->tally.outbox_size;
}

// `engine->all` holds the input's features. Returns its copy in the outbox.
static struct bytes post(struct engine *engine, struct bytes input, struct kraken_find header) {
  struct kraken_channel *channel = engine->executor.channel;
  struct kraken_find *find = (struct kraken_find *)(channel->outbox + channel->tally.outbox_size);
  uint32_t *features = (uint32_t *)(find + 1), *regions = features + engine->all.count;
  bytes_move(features, engine->all.items, engine->all.count * sizeof *features);
  header.job = engine->finds.job;
  header.parent = engine->finds.parent;
  header.feature_count = engine->all.count;
  header.region_count = coverage_list_regions(&engine->coverage, &engine->all, regions);
  header.size = input.size;
  *find = header;
  uint8_t *data = (uint8_t *)(regions + header.region_count);
  bytes_move(data, input.data, input.size);
  channel->tally.outbox_size = ((uint32_t)(data - channel->outbox) + input.size + 3) & ~3U;
  if (channel->tally.outbox_size > KRAKEN_OUTBOX_BYTES / 8)
    channel->batch.cancel = 1; // keeps the touched part of the outbox, and messages, small
  engine->finds.count++;
  for (uint32_t i = 0; i < header.new_count; i++)
    channel->seen[feature_edge(engine->all.items[i])] |= feature_bit(engine->all.items[i]);
  return (struct bytes){data, input.size};
}

// Compares the first run's news with the second run. An edge whose count differed is unstable, and
// none of its counts is news again; reaching it for the first time still is.
static uint32_t weigh(struct engine *engine, uint8_t *seen, uint32_t *new_count) {
  struct features *news = &engine->news, *all = &engine->all;
  uint32_t stable = coverage_partition(&engine->coverage, news, all);
  uint32_t reward = stable ? REWARD_BUCKET : 0;
  for (uint32_t i = 0; i < news->count; i++) {
    uint8_t *buckets = &seen[feature_edge(news->items[i])];
    if (!*buckets)
      reward = REWARD_EDGE;
    else if (i >= stable)
      *buckets = UINT8_MAX;
    if (i >= stable && !*buckets && all->count < COUNT_OF(all->items))
      all->items[all->count++] = news->items[i];
  }
  *new_count = coverage_unknown_first(all, seen);
  for (uint32_t i = stable; i < news->count; i++)
    seen[feature_edge(news->items[i])] = UINT8_MAX;
  return reward;
}

// A second run gives the input's whole coverage, and shows which of its news are real.
static void examine(struct engine *engine, struct bytes input) {
  struct executor *executor = &engine->executor;
  struct finds *finds = &engine->finds;
  struct kraken_find header = {.cost_ns = executor->last_ns, .replaces = KRAKEN_NONE};
  if (executor->channel->setup.faults_only || !observe_whole(engine, input))
    return;
  uint32_t reward = weigh(engine, executor->channel->seen, &header.new_count);
  if (!reward)
    return;
  finds->reward += reward;
  header.cost_ns = min_u32(header.cost_ns, executor->last_ns);
  struct bytes copy = post(engine, input, header);
  if (reward == REWARD_EDGE && finds->lead_count < COUNT_OF(finds->leads))
    finds->leads[finds->lead_count++] = (struct lead){copy, finds->job, finds->count - 1};
}

static inline bool judge_run(struct engine *engine, struct run run) {
  struct executor *executor = &engine->executor;
  struct view view = {executor->channel->seen, &engine->news, false};
  bool ran = observe(engine, run, view);
  if (ran && engine->news.count && engine->faults.tainted) { // it may be the crash's doing
    run.fresh = true;
    engine->news.count = 0;
    ran = must_stop(executor) || observe(engine, run, view);
  }
  if (ran && engine->news.count)
    examine(engine, run.input);
  executor->retrying = false;
  return ran || executor->outcome == KRAKEN_REJECTED;
}

bool judge(struct engine *engine, struct bytes input) {
  return judge_run(engine, (struct run){.input = input});
}

bool judge_traced(struct engine *engine, struct bytes input, enum trace_mode mode) {
  tracer_begin(&engine->search.tracer, mode);
  return judge_run(engine, (struct run){.input = input, .traced = true});
}

void judge_successor(struct engine *engine, struct bytes input, uint32_t entry) {
  struct shrinker *shrinker = &engine->search.shrinker;
  shrinker->below = input.size + 1;
  bool fit = observe_whole(engine, input) && shrinker->beaten;
  engine->executor.retrying = false;
  if (!fit)
    return;
  // It had no news a moment ago, so any now are unstable.
  if (coverage_unknown_first(&engine->all, engine->executor.channel->seen))
    return;
  engine->news.count = shrinker->feature_count;
  bytes_move(engine->news.items, shrinker->features, shrinker->feature_count * sizeof(uint32_t));
  coverage_partition(&engine->coverage, &engine->all, &engine->news);
  post(engine, input, (struct kraken_find){.cost_ns = engine->executor.last_ns, .replaces = entry});
}

bool skim(struct engine *engine, struct bytes input) {
  struct view view = {engine->executor.channel->seen, &engine->news, true};
  bool ran = observe(engine, (struct run){.input = input}, view);
  engine->executor.retrying = false;
  return ran && engine->news.count;
}

uint64_t path_of(struct engine *engine, struct bytes input) {
  uint64_t hash = 0;
  if (observe(engine, (struct run){.input = input},
              (struct view){engine->coverage.blank, &engine->all, false}))
    for (uint32_t i = 0; i < engine->all.count; i++)
      hash = hash * 0x9e3779b97f4a7c15U + engine->all.items[i] + 1;
  engine->executor.retrying = false;
  return hash;
}

void probe_stability(struct engine *engine, struct bytes input) {
  struct kraken_tally *tally = &engine->executor.channel->tally;
  struct features *runs[] = {&engine->news, &engine->all};
  bool ran = true;
  for (uint32_t i = 0; ran && i < COUNT_OF(runs); i++)
    ran = !must_stop(&engine->executor) &&
          observe(engine, (struct run){.input = input},
                  (struct view){engine->coverage.blank, runs[i], false});
  engine->executor.retrying = false;
  if (!ran)
    return;
  tally->probed += runs[1]->count;
  tally->unsteady += runs[1]->count - coverage_partition(&engine->coverage, runs[1], runs[0]);
}
