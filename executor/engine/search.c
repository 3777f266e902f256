// This file makes jobs of a batch, calls the stages, and counts what each stage yields.
#include "engine/search.h"

enum {
  // Short inputs are quick, and each mutation of one is likelier to matter. The limit grows by an
  // eighth after so many runs per byte without a find.
  FIRST_LENGTH_LIMIT = 1024,
  GROWTH_RUNS_PER_BYTE = 4,
  LEAST_ROOM = 32, // bytes that an input over the limit may grow by
};

#define CALLER(name, kind, techniques)                                                             \
  static bool call_##name(struct stage_states *states, const struct job *job) {                    \
    return stage_##name(&states->name, job);                                                       \
  }
STAGES(CALLER)

// This table has a row for each stage in stages.h.
#define ROW(name, kind, techniques) {call_##name, kind, techniques},
static const struct {
  bool (*call)(struct stage_states *states, const struct job *job);
  enum stage_kind kind;
  uint32_t techniques;
} stages[] = {STAGES(ROW)};

_Static_assert(COUNT_OF(stages) <= KRAKEN_MAX_STAGES, "too many stages");

// `kinds` has a bit for each kind of stage that is to be called.
static void run_stages(struct stage_states *states, const struct job *job, uint32_t kinds) {
  struct dispatcher *dispatcher = job->dispatcher;
  for (uint32_t i = 0; i < COUNT_OF(stages); i++) {
    if (!(kinds & 1U << stages[i].kind) || stages[i].techniques & job->without)
      continue;
    uint64_t start_ns = dispatcher->now_ns;
    dispatcher->stage = &dispatcher->channel->stats.stages[i];
    if (stages[i].call(states, job) && stages[i].kind == STAGE_MAIN) {
      kinds = 1U << STAGE_FINAL;
      if (!(job->without & KRAKEN_SLOW_INPUTS))
        slow_inputs_end_job(job->slow_inputs, job->entry, dispatcher->now_ns - start_ns,
                            job->budget_ns);
    }
    dispatcher->stage->ns += dispatcher->now_ns - start_ns;
  }
}

static uint32_t capacity_for(const struct search *search, struct bytes input) {
  return min_u32(search->evaluator->dispatcher->channel->setup.max_size,
                 max_u32(search->length_limit, input.size + LEAST_ROOM));
}

static struct job make_job(struct search *search, struct bytes input, uint32_t entry,
                           uint32_t budget_ns) {
  struct evaluator *evaluator = search->evaluator;
  const struct kraken_channel *channel = evaluator->dispatcher->channel;
  return (struct job){
      .input = input,
      .entry = entry,
      .budget_ns = budget_ns,
      .without = search->without,
      .progress = search->progress,
      .mutation = {.data = search->mutant,
                   .capacity = capacity_for(search, input),
                   .rng = &search->rng,
                   .tokens = search->tokens,
                   .long_tokens = &search->long_tokens,
                   .log = &evaluator->cmp_trace->log,
                   .shared_corpus = search->shared_corpus,
                   .entry_count = channel->batch.entry_count},
      .dispatcher = evaluator->dispatcher,
      .evaluator = evaluator,
      .weights = &search->weights,
      .tokens = search->tokens,
      .time_share = &search->time_share,
      .checksums = &search->stages.checksums,
      .trim = &search->stages.trim,
      .slow_inputs = &search->slow_inputs,
  };
}

static void learn_from_job(struct search *search, uint64_t runs, bool found) {
  uint64_t now = search->progress.runs += runs;
  if (found)
    search->progress.last_find_run = search->last_growth_run = now;
  if (!(search->without & KRAKEN_LENGTH_GROWTH) &&
      now - search->last_growth_run > (uint64_t)search->length_limit * GROWTH_RUNS_PER_BYTE) {
    search->last_growth_run = now;
    search->length_limit = min_u32(KRAKEN_MAX_INPUT, search->length_limit / 8 * 9);
  }
  mutator_weights_refresh(&search->weights);
  bandit_refresh(&search->time_share.yields);
}

// `from.find` is KRAKEN_NONE for the entry that the worker scheduled.
static void run_job(struct search *search, struct pending_find from) {
  struct kraken_channel *channel = search->evaluator->dispatcher->channel;
  struct finds *finds = &search->evaluator->finds;
  struct kraken_job *scheduled = &channel->jobs[from.job];
  uint32_t entry = from.find == KRAKEN_NONE ? scheduled->source : KRAKEN_NONE;
  scheduled->is_done = true;
  if (!slow_inputs_begin_job(&search->slow_inputs, entry, from.cost_ns))
    return;
  struct job job = make_job(search, from.input, entry, scheduled->budget_ns);
  bool has_options = channel->setup.option_count, has_messages = channel->setup.socket[0];
  if (has_options)
    options_begin_job(&job, &search->focus);
  if (has_messages)
    messages_begin_job(&search->stages.messages, &job, &search->focus);
  job.mutation.capacity = capacity_for(search, job.input);
  struct arm start = job_totals(&job);
  uint64_t runs = channel->stats.runs;
  finds->job = from.job;
  finds->parent = from.find;
  run_stages(&search->stages, &job, ~(1U << STAGE_PERIODIC));
  job.dispatcher->focus = NULL;
  if (has_options)
    options_learn(&search->stages.options, job_result_since(&job, start));
  if (has_messages)
    messages_end_job(&search->stages.messages, &job, job_result_since(&job, start));
  runs = channel->stats.runs - runs;
  learn_from_job(search, runs, finds->reward != start.reward);
}

static void load_dictionary(struct search *search, const struct kraken_channel *channel) {
  struct tokens *spare = &search->token_sets[search->tokens == search->token_sets];
  tokens_replace_dictionary(spare, search->tokens, channel->dictionary,
                            min_u32(channel->setup.dictionary_size, KRAKEN_DICTIONARY_BYTES));
  search->tokens = spare;
  search->dictionary_version = channel->setup.dictionary_version;
}

// A find reaches the worker's scheduler a batch or two later. Until then it is fuzzed here, newest
// first, in turn with the scheduled jobs.
void search_fuzz_batch(struct search *search) {
  const struct dispatcher *dispatcher = search->evaluator->dispatcher;
  const struct kraken_channel *channel = dispatcher->channel;
  struct finds *finds = &search->evaluator->finds;
  if (search->dictionary_version != channel->setup.dictionary_version)
    load_dictionary(search, channel);
  uint64_t end_ns = dispatcher->now_ns + channel->batch.budget_ns;
  for (uint32_t i = 0; i < channel->batch.job_count && has_time(dispatcher, end_ns); i++) {
    uint32_t entry = channel->jobs[i].source;
    struct bytes input = entry_input(search->shared_corpus, entry);
    uint32_t cost_ns = search->shared_corpus->entries[entry].cost_ns;
    run_job(search, (struct pending_find){input, i, KRAKEN_NONE, cost_ns});
    if (finds->pending_count)
      run_job(search, finds->pending[--finds->pending_count]);
    struct job between = make_job(search, input, entry, 0);
    run_stages(&search->stages, &between, 1U << STAGE_PERIODIC);
  }
}

void search_init(struct search *search, struct evaluator *evaluator,
                 const struct kraken_shared_corpus *shared_corpus) {
  const struct kraken_channel *channel = evaluator->dispatcher->channel;
  search->evaluator = evaluator;
  search->shared_corpus = shared_corpus;
  search->rng.state = hash_mix(1, channel->setup.seed);
  search->length_limit = FIRST_LENGTH_LIMIT;
  search->time_share.yields.count = ARM_COUNT;
  search->tokens = search->token_sets;
  mutator_weights_init(&search->weights);
  search_disable(search, channel->setup.without);
  options_init(&search->stages.options, search->without);
  piece_search_init(&search->stages.compressed.search, search->without);
  load_dictionary(search, channel);
}

void search_disable(struct search *search, uint32_t techniques) {
  search->weights.without = search->without |= techniques;
}

void search_add_target_tokens(struct search *search, const uint8_t *records, size_t size) {
  tokens_add_records(search->tokens, &search->long_tokens, records, size);
}
