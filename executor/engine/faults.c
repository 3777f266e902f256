#include "engine/faults.h"

#include "engine/execute.h"

enum {
  // Enough to see past helpers that only die, and few enough that callers seldom matter.
  KEY_FRAMES = 6,
  GUESSED_KEY_FRAMES = 12, // and past a sanitizer
  // One stack can hide different bugs, so a few more paths to it are reported.
  REPORTS_PER_STACK = 4,
  REPORTS_WITHOUT_STACK = 64,
  // So many deaths of fresh processes show that a crash is real.
  FAMILIAR_HITS = 8,
  // Second tries of slow inputs get at most one part in so many of the time.
  RECHECK_SHARE = 20,
};

// Hashes the innermost distinct frames. A sum ignores their order, which recursion shuffles.
static uint64_t stack_hash(const struct kraken_evidence *evidence) {
  uint64_t offsets[GUESSED_KEY_FRAMES], sum = 0;
  uint32_t most = evidence->is_guessed ? GUESSED_KEY_FRAMES : KEY_FRAMES;
  uint32_t count = 0, frame_count = min_u32(evidence->frame_count, KRAKEN_MAX_FRAMES);
  for (uint32_t i = 0; i < frame_count && count < most; i++) {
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

// Where a hang is when it is stopped is chance, but its loop is not.
static uint64_t place_hash(const struct kraken_evidence *evidence) {
  return evidence->loop_count ? hash_mix(1, evidence->loop[0]) : stack_hash(evidence);
}

// When the table is crowded, keys share a row.
static struct kraken_fault_count *count_for(struct engine *engine, enum kraken_outcome outcome) {
  struct kraken_channel *channel = engine->executor.channel;
  uint64_t key =
      hash_mix(place_hash(&engine->evidence), outcome << 8 | engine->evidence.signal) | 1;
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

static uint32_t *total_of(struct engine *engine, const struct kraken_fault_count *count) {
  return &engine->faults.totals[count - engine->executor.channel->fault_counts];
}

static void count_and_report(struct engine *engine, enum kraken_outcome outcome, uint8_t *edges) {
  struct kraken_channel *channel = engine->executor.channel;
  struct kraken_fault_count *count = count_for(engine, outcome);
  count->hits++;
  *total_of(engine, count) += *total_of(engine, count) < FAMILIAR_HITS;
  uint32_t allowed = place_hash(&engine->evidence) ? REPORTS_PER_STACK : REPORTS_WITHOUT_STACK;
  if (channel->setup.faults_only || !count->reports ||
      (engine->all.count && count->reports < allowed)) {
    count->reports++;
    mark_edges(edges, &engine->all);
    report(engine, outcome, count->key);
  }
}

bool faults_is_familiar(struct engine *engine) {
  return !engine->executor.channel->setup.faults_only && stack_hash(&engine->evidence) &&
         *total_of(engine, count_for(engine, KRAKEN_CRASHED)) >= FAMILIAR_HITS;
}

bool faults_handle(struct engine *engine, enum kraken_outcome outcome) {
  struct executor *executor = &engine->executor;
  struct faults *faults = &engine->faults;
  bool timed_out = outcome == KRAKEN_TIMED_OUT;
  executor->channel->tally.timeouts += timed_out;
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
