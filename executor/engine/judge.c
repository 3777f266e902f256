#include "engine/judge.h"

#include "engine/execute.h"
#include "engine/faults.h"

// Runs an input, and lists its features that are not `known`. Returns whether it ran to its end.
static bool observe(struct engine *engine, struct run run, const uint8_t *known,
                    struct features *out) {
  struct executor *executor = &engine->executor;
  enum kraken_outcome outcome = execute(executor, run);
  if (outcome >= KRAKEN_CRASHED) {
    if (!faults_handle(engine, outcome) || must_stop(executor))
      return false;
    uint64_t start = executor->now_ns;
    executor->patient = true;
    bool ran = observe(engine, run, known, out);
    engine->faults.recheck_ns += executor->now_ns - start;
    return ran;
  }
  coverage_collect(&engine->coverage, known, out);
  charge(executor, engine->coverage.hits);
  return outcome == KRAKEN_RAN;
}

static size_t room_needed(const struct engine *engine, uint32_t features, uint32_t size) {
  size_t lists = (size_t)features + engine->coverage.region_end;
  return sizeof(struct kraken_find) + (lists + 1) * sizeof(uint32_t) + size;
}

// `engine->all` holds the input's features. Returns its copy in the outbox.
static struct bytes post(struct engine *engine, struct bytes input, uint32_t cost_ns,
                         uint32_t new_count) {
  struct kraken_channel *channel = engine->executor.channel;
  struct kraken_find *find = (struct kraken_find *)(channel->outbox + channel->tally.outbox_size);
  uint32_t *features = (uint32_t *)(find + 1), *regions = features + engine->all.count;
  bytes_move(features, engine->all.items, engine->all.count * sizeof *features);
  *find = (struct kraken_find){
      .job = engine->finds.job,
      .parent = engine->finds.parent,
      .cost_ns = cost_ns,
      .feature_count = engine->all.count,
      .region_count = coverage_list_regions(&engine->coverage, &engine->all, regions),
      .size = input.size,
      .new_count = new_count,
  };
  uint8_t *data = (uint8_t *)(regions + find->region_count);
  bytes_move(data, input.data, input.size);
  channel->tally.outbox_size = ((uint32_t)(data - channel->outbox) + input.size + 3) & ~3U;
  if (channel->tally.outbox_size > KRAKEN_OUTBOX_BYTES / 8)
    channel->batch.cancel = 1; // keeps the touched part of the outbox, and messages, small
  engine->finds.count++;
  return (struct bytes){data, input.size};
}

// Compares the first run's news with the second run. An edge whose count differed is unstable, and
// none of its counts is news again; reaching it for the first time still is.
static enum worth weigh(struct engine *engine, uint8_t *seen, uint32_t *new_count) {
  struct features *news = &engine->news, *all = &engine->all;
  uint32_t stable = coverage_partition(&engine->coverage, news, all);
  enum worth worth = stable ? WORTH_BUCKET : WORTH_NOTHING;
  for (uint32_t i = 0; i < news->count; i++) {
    uint8_t *buckets = &seen[feature_edge(news->items[i])];
    if (!*buckets)
      worth = WORTH_EDGE;
    else if (i >= stable)
      *buckets = UINT8_MAX;
    if (i >= stable && !*buckets && all->count < COUNT_OF(all->items))
      all->items[all->count++] = news->items[i];
  }
  *new_count = coverage_unknown_first(all, seen);
  for (uint32_t i = stable; i < news->count; i++)
    seen[feature_edge(news->items[i])] = UINT8_MAX;
  return worth;
}

// A second run gives the input's whole coverage, and shows which of its news are real.
static enum worth examine(struct engine *engine, struct bytes input) {
  struct executor *executor = &engine->executor;
  struct kraken_channel *channel = executor->channel;
  struct finds *finds = &engine->finds;
  uint32_t first_ns = executor->last_ns;
  coverage_clear_regions(&engine->coverage);
  if (channel->tally.runs >= channel->batch.max_runs ||
      !observe(engine, (struct run){.input = input}, engine->coverage.blank, &engine->all) ||
      room_needed(engine, engine->all.count + engine->news.count, input.size) >
          KRAKEN_OUTBOX_BYTES - (size_t)channel->tally.outbox_size)
    return WORTH_NOTHING;
  uint32_t new_count = 0;
  enum worth worth = weigh(engine, channel->seen, &new_count);
  if (worth == WORTH_NOTHING)
    return worth;

  struct bytes copy = post(engine, input, min_u32(first_ns, executor->last_ns), new_count);
  for (uint32_t i = 0; i < new_count; i++)
    channel->seen[feature_edge(engine->all.items[i])] |= feature_bit(engine->all.items[i]);
  if (worth == WORTH_EDGE && !executor->patient && finds->lead_count < COUNT_OF(finds->leads))
    finds->leads[finds->lead_count++] = (struct lead){copy, finds->job, finds->count - 1};
  return worth;
}

enum worth judge(struct engine *engine, struct run run) {
  struct executor *executor = &engine->executor;
  bool patient = executor->patient;
  enum worth worth = WORTH_NOTHING;
  if (observe(engine, run, executor->channel->seen, &engine->news) && engine->news.count &&
      !executor->channel->setup.replay)
    worth = examine(engine, run.input);
  executor->patient = patient;
  return worth;
}
