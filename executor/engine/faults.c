// This file tells faults apart by their stacks, and copies the new ones into the channel.
#include "engine/faults.h"

enum {
  // These frames reach past abort helpers, but are so few that callers seldom matter.
  KEY_FRAMES = 6,
  GUESSED_KEY_FRAMES = 12, // and past a sanitizer's frames too
  // One stack can hide different bugs, so a few more paths to it are reported.
  REPORTS_PER_STACK = 4,
  REPORTS_WITHOUT_STACK = 64,
  // So many deaths of fresh processes show that a crash is real.
  KNOWN_CRASH_HITS = 8,
  // Second tries of slow inputs get at most one part in so many of the time.
  RECHECK_SHARE = 20,
};

// This hashes the innermost distinct frames. A sum ignores their order, which recursion shuffles.
static uint64_t stack_hash(const struct kraken_crash_info *info, uint32_t first) {
  uint64_t offsets[GUESSED_KEY_FRAMES], sum = 0;
  uint32_t most = info->is_guessed ? GUESSED_KEY_FRAMES : KEY_FRAMES;
  uint32_t count = 0, frame_count = min_u32(info->frame_count, KRAKEN_MAX_FRAMES);
  for (uint32_t i = first; i < frame_count && count < most; i++) {
    const struct kraken_frame *frame = &info->frames[i];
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

// This hashes the frames of uninstrumented code that is linked into the same file as its caller.
static uint64_t uninstrumented_hash(const struct kraken_crash_info *info) {
  const struct kraken_frame *frames = info->frames;
  uint32_t caller = 0, frame_count = min_u32(info->frame_count, KRAKEN_MAX_FRAMES);
  while (caller < frame_count && !frames[caller].instrumented)
    caller++;
  uint64_t sum = 0;
  for (uint32_t i = 0; caller < frame_count && i < min_u32(caller, GUESSED_KEY_FRAMES); i++)
    sum += frames[i].object == frames[caller].object ? hash_mix(1, frames[i].offset) : 0;
  return sum;
}

// A hang is stopped at a random place, so it is identified by its loop.
static uint64_t place_hash(const struct kraken_crash_info *info) {
  if (info->loop_count)
    return hash_mix(1, info->loop[0]);
  return stack_hash(info, 0) + (info->signal ? uninstrumented_hash(info) : 0);
}

// When the table is crowded, keys share a row.
static struct kraken_fault_count *row_for(struct kraken_channel *channel, uint64_t hash) {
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

static struct kraken_fault_count *count_for(struct faults *faults, enum kraken_outcome outcome) {
  const struct kraken_crash_info *info = &faults->crash->info;
  return row_for(faults->dispatcher->channel, hash_mix(place_hash(info) + faults->crash->exception,
                                                       outcome << 8 | info->signal));
}

static void report(struct faults *faults, enum kraken_outcome outcome,
                   struct kraken_fault_count *count, bool is_suspected) {
  struct kraken_channel *channel = faults->dispatcher->channel;
  if (channel->stats.fault_count >= KRAKEN_MAX_FAULTS)
    return; // the batch is ending, and the next hit is reported
  struct kraken_fault *fault = &channel->faults[channel->stats.fault_count];
  struct bytes input = faults->dispatcher->run.input;
  count->reports++;
  fault->key = count->key;
  fault->outcome = outcome;
  fault->size = input.size;
  fault->is_suspected = is_suspected;
  bytes_move(&fault->info, &faults->crash->info, sizeof fault->info);
  bytes_move(fault->input, input.data, input.size);
  // One place is kept for a crash in the last run.
  if (++channel->stats.fault_count >= KRAKEN_MAX_FAULTS - 1)
    channel->batch.cancel = 1;
}

static void mark_edges(uint8_t *edges, const struct features *features) {
  for (uint32_t i = 0; i < features->count; i++)
    edges[feature_edge(features->items[i])] = UINT8_MAX;
}

static uint32_t *total_of(struct faults *faults, const struct kraken_fault_count *count) {
  return &faults->totals[count - faults->dispatcher->channel->fault_counts];
}

// `unmarked` holds the run's features whose edges are not yet marked in `edges`.
static void count_and_report(struct faults *faults, enum kraken_outcome outcome, uint8_t *edges,
                             const struct features *unmarked) {
  struct kraken_channel *channel = faults->dispatcher->channel;
  struct kraken_fault_count *count = count_for(faults, outcome);
  count->hits++;
  *total_of(faults, count) += *total_of(faults, count) < KNOWN_CRASH_HITS;
  uint32_t allowed = place_hash(&faults->crash->info) ? REPORTS_PER_STACK : REPORTS_WITHOUT_STACK;
  // A new fault ends the batch, so that its input reaches the disk without delay.
  if (!count->reports && !channel->setup.faults_only)
    channel->batch.cancel = 1;
  if (channel->setup.faults_only || !count->reports ||
      (unmarked->count && count->reports < allowed)) {
    mark_edges(edges, unmarked);
    report(faults, outcome, count, false);
  }
}

// A run that timed out and gets no second try here is left to triage, if its path is new. So are a
// few more from each place, since a hang can take the same edges as an input that was only slow.
static void suspect_hang(struct faults *faults, const struct features *unmarked) {
  uint8_t *edges = faults->suspect_edges;
  bool is_new = false;
  for (uint32_t i = 0; i < unmarked->count; i++)
    is_new |= !edges[feature_edge(unmarked->items[i])];
  struct kraken_fault_count *count =
      row_for(faults->dispatcher->channel, ~stack_hash(&faults->crash->info, 1));
  uint32_t total = ++*total_of(faults, count);
  count->hits++;
  if (is_new || total == 3 || total == 32 || total == 512) {
    mark_edges(edges, unmarked);
    report(faults, KRAKEN_TIMED_OUT, count, true);
  }
}

void faults_note_exit(struct faults *faults) {
  struct kraken_fault_count *count = count_for(faults, KRAKEN_RAN);
  if (!count->reports && faults->dispatcher->phase == ENGINE_WAITING)
    report(faults, KRAKEN_RAN, count, false);
  faults->crash->info.frame_count = 0;
}

bool faults_is_known_crash(struct faults *faults) {
  return !faults->dispatcher->channel->setup.faults_only && stack_hash(&faults->crash->info, 0) &&
         *total_of(faults, count_for(faults, KRAKEN_CRASHED)) >= KNOWN_CRASH_HITS;
}

__attribute__((noinline)) bool faults_handle(struct faults *faults, enum kraken_outcome outcome,
                                             struct features *scratch) {
  struct dispatcher *dispatcher = faults->dispatcher;
  bool timed_out = outcome == KRAKEN_TIMED_OUT;
  dispatcher->channel->stats.timeouts += timed_out;
  bool provisional =
      timed_out && !has_long_timeout(dispatcher) && dispatcher->channel->batch.recheck;
  uint8_t *edges =
      timed_out && !has_long_timeout(dispatcher) ? faults->timeout_edges : faults->crash_edges;
  coverage_collect(faults->coverage, edges, scratch);
  dispatch_charge(dispatcher, timed_out ? 0 : faults->coverage->hits);

  bool recheck =
      provisional && scratch->count && faults->recheck_ns * RECHECK_SHARE <= dispatcher->now_ns;
  if (recheck)
    mark_edges(edges, scratch);
  else if (provisional)
    suspect_hang(faults, scratch);
  else
    count_and_report(faults, outcome, edges, scratch);
  crash_state_clear(faults->crash);
  return recheck;
}
