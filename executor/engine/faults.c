#include "engine/faults.h"

#include "engine/execute.h"

enum {
  // Enough to see past helpers that only die, and few enough that callers seldom matter.
  KEY_FRAMES = 6,
  // One stack can hide different bugs, so a few more paths to it are reported.
  REPORTS_PER_STACK = 4,
  REPORTS_WITHOUT_STACK = 64,
  // Second tries of slow inputs get at most one part in so many of the time.
  RECHECK_SHARE = 20,
};

// Hashes the innermost distinct frames. A sum ignores their order, which recursion shuffles.
static uint64_t stack_hash(const struct kraken_evidence *evidence) {
  uint64_t offsets[KEY_FRAMES], sum = 0;
  uint32_t count = 0, frame_count = min_u32(evidence->frame_count, KRAKEN_MAX_FRAMES);
  for (uint32_t i = 0; i < frame_count && count < KEY_FRAMES; i++) {
    const struct kraken_frame *frame = &evidence->frames[i];
    bool wanted = frame->instrumented;
    for (uint32_t j = 0; j < count; j++)
      wanted &= offsets[j] != frame->offset;
    if (wanted) {
      offsets[count++] = frame->offset;
      sum += hash_mix(1, frame->offset);
    }
  }
  return sum;
}

// When the table is crowded, keys share a row.
static struct kraken_fault_count *count_for(struct kraken_channel *channel, uint64_t key) {
  struct kraken_fault_count *row = NULL;
  for (uint32_t probe = 0; probe < 16; probe++) {
    row = &channel->fault_counts[(key + probe) % KRAKEN_FAULT_KEYS];
    if (!row->key)
      row->key = key;
    if (row->key == key)
      break;
  }
  return row;
}

static void report(struct engine *engine, enum kraken_outcome outcome, uint64_t key) {
  struct kraken_channel *channel = engine->executor.channel;
  struct kraken_fault *fault = &channel->faults[channel->tally.fault_count % KRAKEN_MAX_FAULTS];
  struct bytes input = engine->executor.run.input;
  fault->key = key;
  fault->outcome = outcome;
  fault->size = input.size;
  bytes_move(&fault->evidence, &engine->evidence, sizeof fault->evidence);
  bytes_move(fault->input, input.data, input.size);
  if (++channel->tally.fault_count >= KRAKEN_MAX_FAULTS)
    channel->batch.cancel = 1;
}

static void mark_edges(uint8_t *edges, const struct features *features) {
  for (uint32_t i = 0; i < features->count; i++)
    edges[feature_edge(features->items[i])] = UINT8_MAX;
}

static void count_and_report(struct engine *engine, enum kraken_outcome outcome, uint8_t *edges) {
  struct kraken_channel *channel = engine->executor.channel;
  // Where a run is when it is stopped from outside is chance.
  uint64_t stack = outcome == KRAKEN_CRASHED ? stack_hash(&engine->evidence) : 0;
  uint64_t key = hash_mix(stack, outcome << 8 | engine->evidence.signal) | 1;
  struct kraken_fault_count *count = count_for(channel, key);
  count->hits++;
  uint32_t allowed = stack ? REPORTS_PER_STACK : REPORTS_WITHOUT_STACK;
  if (channel->setup.replay || !count->reports || (engine->all.count && count->reports < allowed)) {
    count->reports++;
    mark_edges(edges, &engine->all);
    report(engine, outcome, key);
  }
}

bool faults_handle(struct engine *engine, enum kraken_outcome outcome) {
  struct executor *executor = &engine->executor;
  struct faults *faults = &engine->faults;
  bool timed_out = outcome == KRAKEN_TIMED_OUT;
  bool provisional = timed_out && !is_patient(executor) && executor->channel->batch.recheck;
  uint8_t *edges = timed_out && !is_patient(executor) ? faults->timeout_edges : faults->crash_edges;
  coverage_collect(&engine->coverage, edges, &engine->all);
  charge(executor, timed_out ? 0 : engine->coverage.hits);

  bool recheck =
      provisional && engine->all.count && faults->recheck_ns * RECHECK_SHARE <= executor->now_ns;
  if (recheck)
    mark_edges(edges, &engine->all);
  if (!provisional)
    count_and_report(engine, outcome, edges);
  engine_clear_evidence(engine);
  return recheck;
}
