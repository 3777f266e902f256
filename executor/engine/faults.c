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
static uint64_t stack_hash(const struct kraken_evidence *evidence, uint32_t first) {
  uint64_t offsets[GUESSED_KEY_FRAMES], sum = 0;
  uint32_t most = evidence->is_guessed ? GUESSED_KEY_FRAMES : KEY_FRAMES;
  uint32_t count = 0, frame_count = min_u32(evidence->frame_count, KRAKEN_MAX_FRAMES);
  for (uint32_t i = first; i < frame_count && count < most; i++) {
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

// Hashes the frames of code without coverage that is linked into the same file as its caller.
static uint64_t uninstrumented_hash(const struct kraken_evidence *evidence) {
  const struct kraken_frame *frames = evidence->frames;
  uint32_t caller = 0, frame_count = min_u32(evidence->frame_count, KRAKEN_MAX_FRAMES);
  while (caller < frame_count && !frames[caller].instrumented)
    caller++;
  uint64_t sum = 0;
  for (uint32_t i = 0; caller < frame_count && i < min_u32(caller, GUESSED_KEY_FRAMES); i++)
    sum += frames[i].object == frames[caller].object ? hash_mix(1, frames[i].offset) : 0;
  return sum;
}

// Where a hang is when it is stopped is chance, but its loop is not.
static uint64_t place_hash(const struct kraken_evidence *evidence) {
  if (evidence->loop_count)
    return hash_mix(1, evidence->loop[0]);
  return stack_hash(evidence, 0) + (evidence->signal ? uninstrumented_hash(evidence) : 0);
}

// When the table is crowded, keys share a row.
static struct kraken_fault_count *row_for(struct engine *engine, uint64_t hash) {
  struct kraken_channel *channel = engine->executor.channel;
  uint64_t key = hash | 1;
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

static struct kraken_fault_count *count_for(struct engine *engine, enum kraken_outcome outcome) {
  const struct kraken_evidence *evidence = &engine->evidence;
  return row_for(engine, hash_mix(place_hash(evidence), outcome << 8 | evidence->signal));
}

static void report(struct engine *engine, enum kraken_outcome outcome,
                   struct kraken_fault_count *count, bool is_suspected) {
  struct kraken_channel *channel = engine->executor.channel;
  if (channel->tally.fault_count >= KRAKEN_MAX_FAULTS)
    return; // the batch is ending, and the next hit is reported
  struct kraken_fault *fault = &channel->faults[channel->tally.fault_count];
  struct bytes input = engine->executor.run.input;
  count->reports++;
  fault->key = count->key;
  fault->outcome = outcome;
  fault->size = input.size;
  fault->is_suspected = is_suspected;
  bytes_move(&fault->evidence, &engine->evidence, sizeof fault->evidence);
  bytes_move(fault->input, input.data, input.size);
  // One place is kept for a crash in the last run.
  if (++channel->tally.fault_count >= KRAKEN_MAX_FAULTS - 1)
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
  // A new fault ends the batch, so that its input reaches the disk without delay.
  if (!count->reports && !channel->setup.faults_only)
    channel->batch.cancel = 1;
  if (channel->setup.faults_only || !count->reports ||
      (engine->all.count && count->reports < allowed)) {
    mark_edges(edges, &engine->all);
    report(engine, outcome, count, false);
  }
}

// A run that timed out and gets no second try here is left to triage, if its path is new. So are a
// few more from each place, since a hang can take the same edges as an input that was only slow.
static void suspect_hang(struct engine *engine) {
  uint8_t *edges = engine->faults.suspect_edges;
  bool is_new = false;
  for (uint32_t i = 0; i < engine->all.count; i++)
    is_new |= !edges[feature_edge(engine->all.items[i])];
  struct kraken_fault_count *count = row_for(engine, ~stack_hash(&engine->evidence, 1));
  uint32_t total = ++*total_of(engine, count);
  count->hits++;
  if (is_new || total == 3 || total == 32 || total == 512) {
    mark_edges(edges, &engine->all);
    report(engine, KRAKEN_TIMED_OUT, count, true);
  }
}

void faults_note_exit(struct engine *engine) {
  struct kraken_fault_count *count = count_for(engine, KRAKEN_RAN);
  if (!count->reports && engine->executor.phase == ENGINE_WAITING)
    report(engine, KRAKEN_RAN, count, false);
  engine->evidence.frame_count = 0;
}

bool faults_is_familiar(struct engine *engine) {
  return !engine->executor.channel->setup.faults_only && stack_hash(&engine->evidence, 0) &&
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
  else if (provisional)
    suspect_hang(engine);
  else
    count_and_report(engine, outcome, edges);
  engine_clear_evidence(engine);
  return recheck;
}
