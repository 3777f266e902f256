// This file runs an input, tests its coverage for novelty, calibrates it, and saves the find.
#include "engine/evaluate.h"

#include "engine/bandit.h"

// A new hit count for a known edge is seldom a step forward.
enum { REWARD_EDGE = BANDIT_FIND, REWARD_BUCKET = BANDIT_FIND / 8 };

enum { REPLAYS_OF_A_HANG = 2 }; // by triage, on the same cores: most need one, and some three

// This says which features of a run are wanted, and where to list them.
struct collection {
  const uint8_t *known; // a bit for each feature that is not wanted
  struct features *out;
  bool active_only; // only the active lines of the map are scanned
};

static bool run_and_collect(struct evaluator *evaluator, struct run run, struct collection wanted);

// The long timeout lasts until the input has been evaluated.
static __attribute__((noinline)) bool
retry_with_long_timeout(struct evaluator *evaluator, struct run run, struct collection wanted) {
  struct dispatcher *dispatcher = evaluator->dispatcher;
  uint64_t start = dispatcher->now_ns;
  dispatcher->retrying = true;
  bool ran = run_and_collect(evaluator, run, wanted);
  evaluator->faults->recheck_ns += (dispatcher->now_ns - start) * (ran ? 1 : 1 + REPLAYS_OF_A_HANG);
  return ran;
}

// This returns whether the input ran to its end. If not, the listed features mean nothing.
static inline bool run_and_collect(struct evaluator *evaluator, struct run run,
                                   struct collection wanted) {
  struct dispatcher *dispatcher = evaluator->dispatcher;
  enum kraken_outcome outcome = dispatch_run(dispatcher, run);
  struct coverage *coverage = evaluator->coverage;
  struct trim_target *target = &evaluator->trim_target;
  target->is_met = outcome == KRAKEN_RAN && run.input.size < target->below &&
                   coverage_has(coverage, target->features, target->feature_count);
  if (outcome >= KRAKEN_CRASHED)
    return faults_handle(evaluator->faults, outcome, wanted.out) && !must_stop(dispatcher) &&
           retry_with_long_timeout(evaluator, run, wanted);
  dispatcher->channel->stats.rejected += outcome == KRAKEN_REJECTED;
  if (sanitizer_queue_has_room(dispatcher->channel))
    sanitizer_queue_offer(&evaluator->sanitizer_queue, dispatcher->channel, dispatcher->run.input,
                          coverage_path(coverage, wanted.active_only));
  if (wanted.active_only)
    coverage_collect_active(coverage, wanted.known, wanted.out);
  else
    coverage_collect(coverage, wanted.known, wanted.out);
  dispatch_charge(dispatcher, coverage->hits);
  return outcome == KRAKEN_RAN;
}

static bool run_and_collect_all(struct evaluator *evaluator, struct bytes input,
                                struct features *all) {
  return run_and_collect(evaluator, (struct run){.input = input},
                         (struct collection){evaluator->coverage->blank, all, false});
}

// This fills `all` and the region flags. It returns whether the channel has room for the find, with
// `extra_count` more features.
static bool run_for_saving(struct evaluator *evaluator, struct run run, struct features *all,
                           uint32_t extra_count) {
  const struct kraken_channel *channel = evaluator->dispatcher->channel;
  coverage_clear_regions(evaluator->coverage);
  if (channel->stats.runs >= channel->batch.max_runs ||
      !run_and_collect(evaluator, run, (struct collection){evaluator->coverage->blank, all, false}))
    return false;
  size_t lists = (size_t)all->count + extra_count + evaluator->coverage->region_end;
  return sizeof(struct kraken_find) + (lists + 1) * sizeof(uint32_t) +
             evaluator->dispatcher->run.input.size <=
         KRAKEN_FINDS_BYTES - (size_t)channel->stats.finds_size;
}

// This appends the last run to the channel as a find, and returns the copy of its input there.
static struct bytes save_find(struct evaluator *evaluator, const struct features *all,
                              struct kraken_find header) {
  struct bytes input = evaluator->dispatcher->run.input;
  struct kraken_channel *channel = evaluator->dispatcher->channel;
  struct kraken_find *find = (struct kraken_find *)(channel->finds + channel->stats.finds_size);
  uint32_t *features = (uint32_t *)(find + 1), *regions = features + all->count;
  bytes_move(features, all->items, all->count * sizeof *features);
  header.job = evaluator->finds.job;
  header.parent = evaluator->finds.parent;
  header.feature_count = all->count;
  header.region_count = coverage_list_regions(evaluator->coverage, all, regions);
  header.size = input.size;
  *find = header;
  uint8_t *data = (uint8_t *)(regions + header.region_count);
  bytes_move(data, input.data, input.size);
  channel->stats.finds_size = ((uint32_t)(data - channel->finds) + input.size + 3) & ~3U;
  if (channel->stats.finds_size > KRAKEN_FINDS_BYTES / 8)
    channel->batch.cancel = 1; // this keeps the touched memory, and the worker's messages, small
  evaluator->finds.count++;
  evaluator->dispatcher->stage->finds++;
  for (uint32_t i = 0; i < header.new_count; i++)
    channel->seen[feature_edge(all->items[i])] |= feature_bit(all->items[i]);
  return (struct bytes){data, input.size};
}

// This compares the first run's new features with all of the second run's, and returns the reward.
// An edge whose hit count differed is unstable, and none of its counts is ever new again. Reaching
// it for the first time still earns a reward.
static uint32_t check_stability(struct coverage *coverage, struct features *new_features,
                                struct features *all, uint8_t *seen, uint32_t *new_count) {
  uint32_t stable = coverage_partition(coverage, new_features, all);
  uint32_t reward = stable ? REWARD_BUCKET : 0;
  for (uint32_t i = 0; i < new_features->count; i++) {
    uint8_t *buckets = &seen[feature_edge(new_features->items[i])];
    if (!*buckets)
      reward = REWARD_EDGE;
    else if (i >= stable)
      *buckets = UINT8_MAX;
    if (i >= stable && !*buckets && all->count < COUNT_OF(all->items))
      all->items[all->count++] = new_features->items[i];
  }
  *new_count = coverage_unknown_first(all, seen);
  for (uint32_t i = stable; i < new_features->count; i++)
    seen[feature_edge(new_features->items[i])] = UINT8_MAX;
  return reward;
}

// A second run lists the input's whole coverage in `all`, and shows which new features are real.
static __attribute__((noinline)) void calibrate(struct evaluator *evaluator, struct bytes input,
                                                struct features *new_features,
                                                struct features *all) {
  const struct dispatcher *dispatcher = evaluator->dispatcher;
  struct kraken_channel *channel = dispatcher->channel;
  struct finds *finds = &evaluator->finds;
  struct kraken_find header = {.cost_ns = dispatcher->last_ns, .replaces = KRAKEN_NONE};
  if (channel->setup.faults_only ||
      !run_for_saving(evaluator, (struct run){.input = input}, all, new_features->count))
    return;
  uint32_t reward =
      check_stability(evaluator->coverage, new_features, all, channel->seen, &header.new_count);
  if (!reward)
    return;
  finds->reward += reward;
  header.cost_ns = min_u32(header.cost_ns, dispatcher->last_ns);
  struct bytes copy = save_find(evaluator, all, header);
  if (reward == REWARD_EDGE && finds->pending_count < COUNT_OF(finds->pending))
    finds->pending[finds->pending_count++] =
        (struct pending_find){copy, finds->job, finds->count - 1, header.cost_ns};
}

static uint32_t count_new_edges(const struct evaluator *evaluator,
                                const struct features *features) {
  uint32_t count = 0;
  for (uint32_t i = 0; i < features->count; i++)
    count += !evaluator->dispatcher->channel->seen[feature_edge(features->items[i])];
  return count;
}

static __attribute__((noinline)) bool is_screened(struct evaluator *evaluator,
                                                  const struct features *new_features) {
  return evaluator->screen && evaluator->screen(evaluator, evaluator->screen_context,
                                                count_new_edges(evaluator, new_features));
}

static inline bool evaluate_run(struct evaluator *evaluator, struct run run) {
  struct dispatcher *dispatcher = evaluator->dispatcher;
  struct features *new_features = &evaluator->scratch[0];
  struct collection wanted = {dispatcher->channel->seen, new_features, false};
  bool ran = run_and_collect(evaluator, run, wanted);
  if (ran && new_features->count && evaluator->faults->survived_crash) {
    run.fresh = true; // the new features may be an effect of that crash
    new_features->count = 0;
    ran = must_stop(dispatcher) || run_and_collect(evaluator, run, wanted);
  }
  if (ran && new_features->count && !is_screened(evaluator, new_features))
    calibrate(evaluator, run.input, new_features, &evaluator->scratch[1]);
  dispatcher->retrying = false;
  return ran || dispatcher->outcome == KRAKEN_REJECTED;
}

void evaluate_begin_batch(struct evaluator *evaluator) {
  evaluator->finds.count = evaluator->finds.pending_count = evaluator->trim_target.below = 0;
  evaluator->screen = NULL;
  coverage_discard(evaluator->coverage);
}

// Nearly every run comes through here, so the common path is compiled as one function.
__attribute__((flatten)) bool evaluate(struct evaluator *evaluator, struct bytes input) {
  return evaluate_run(evaluator, (struct run){.input = input});
}

bool evaluate_traced(struct evaluator *evaluator, struct bytes input, enum trace_mode mode) {
  cmp_trace_begin(evaluator->cmp_trace, mode);
  return evaluate_run(evaluator, (struct run){.input = input, .traced = true});
}

void evaluate_replacement(struct evaluator *evaluator, struct bytes input, uint32_t entry) {
  struct dispatcher *dispatcher = evaluator->dispatcher;
  struct trim_target *target = &evaluator->trim_target;
  struct features *own = &evaluator->scratch[0], *all = &evaluator->scratch[1];
  target->below = input.size + 1;
  bool is_met = run_for_saving(evaluator, (struct run){.input = input}, all, 0) && target->is_met;
  dispatcher->retrying = false;
  // The input had no new features a moment ago, so any that it has now are unstable.
  if (!is_met || coverage_unknown_first(all, dispatcher->channel->seen))
    return;
  own->count = target->feature_count;
  bytes_move(own->items, target->features, target->feature_count * sizeof(uint32_t));
  coverage_partition(evaluator->coverage, all, own);
  save_find(evaluator, all,
            (struct kraken_find){.cost_ns = dispatcher->last_ns, .replaces = entry});
}

void evaluate_and_save(struct evaluator *evaluator, struct bytes input, bool is_traced) {
  struct features *all = &evaluator->scratch[0];
  if (is_traced)
    cmp_trace_begin(evaluator->cmp_trace, TRACE_ALL);
  if (run_for_saving(evaluator, (struct run){.input = input, .traced = is_traced}, all, 0))
    save_find(
        evaluator, all,
        (struct kraken_find){.cost_ns = evaluator->dispatcher->last_ns, .replaces = KRAKEN_NONE});
}

uint32_t evaluate_new_edges(struct evaluator *evaluator, struct bytes input) {
  const uint8_t *seen = evaluator->dispatcher->channel->seen;
  struct features *new_features = &evaluator->scratch[0];
  bool ran = run_and_collect(evaluator, (struct run){.input = input},
                             (struct collection){seen, new_features, false});
  evaluator->dispatcher->retrying = false;
  return ran ? count_new_edges(evaluator, new_features) : 0;
}

bool evaluate_sparse(struct evaluator *evaluator, struct bytes input) {
  struct collection wanted = {evaluator->dispatcher->channel->seen, &evaluator->scratch[0], true};
  bool ran = run_and_collect(evaluator, (struct run){.input = input}, wanted);
  evaluator->dispatcher->retrying = false;
  return ran && wanted.out->count;
}

uint64_t evaluate_hash(struct evaluator *evaluator, struct bytes input) {
  struct features *all = &evaluator->scratch[0];
  uint64_t hash = 0;
  if (run_and_collect_all(evaluator, input, all))
    for (uint32_t i = 0; i < all->count; i++)
      hash = hash * 0x9e3779b97f4a7c15U + all->items[i] + 1;
  evaluator->dispatcher->retrying = false;
  return hash;
}

void evaluate_stability(struct evaluator *evaluator, struct bytes input) {
  struct kraken_batch_stats *stats = &evaluator->dispatcher->channel->stats;
  struct features *runs = evaluator->scratch;
  bool ran = true;
  for (uint32_t i = 0; ran && i < 2; i++)
    ran = !must_stop(evaluator->dispatcher) && run_and_collect_all(evaluator, input, &runs[i]);
  evaluator->dispatcher->retrying = false;
  if (!ran)
    return;
  stats->checked_features += runs[1].count;
  stats->unstable_features +=
      runs[1].count - coverage_partition(evaluator->coverage, &runs[1], &runs[0]);
}

void evaluate_fault(struct evaluator *evaluator) {
  faults_handle(evaluator->faults, evaluator->dispatcher->outcome, &evaluator->scratch[0]);
}
