// This file chooses what part of an input a job works on, and fuzzes those that are not the file.
#include "engine/stage_options.h"

enum answer { ANSWER_UNKNOWN, ANSWER_YES, ANSWER_NO };

// The input file is weighed as at least this yield, so that options never starve it.
enum { LEAST_FILE_YIELD = BANDIT_FIND, MOST_OPTION_YIELD = 2 * BANDIT_FIND };

void options_init(struct options *state, uint32_t without) {
  state->yields.count = OPTION_ARMS;
  piece_search_init(&state->values, without);
  piece_search_init(&state->second_files, without);
}

void options_learn(struct options *state, struct arm result) {
  bandit_update(&state->yields, state->arm, result);
  bandit_refresh(&state->yields);
}

// A list may make the target exit before it opens the file, and then mutating the file is useless.
static bool reads_file(struct options *state, const struct job *job) {
  uint8_t unstored = ANSWER_UNKNOWN;
  uint8_t *answer = job->entry == KRAKEN_NONE ? &unstored : &state->reads_file[job->entry];
  if (*answer == ANSWER_UNKNOWN && job->input.size && !must_stop(job->dispatcher)) {
    uint64_t hash = evaluate_hash(job->evaluator, job->input);
    struct bytes empty = {job->input.data, 0};
    bool differs = must_stop(job->dispatcher) || evaluate_hash(job->evaluator, empty) != hash;
    *answer = differs ? ANSWER_YES : ANSWER_NO;
  }
  return *answer != ANSWER_NO;
}

// This returns the part of a random option that has text as its value, or 0 if there is none.
static uint32_t pick_value(const struct parts *parts, struct rng *rng) {
  uint32_t picked = 0, count = 0;
  for (uint32_t i = PART_FIRST_OPTION; i < parts->count; i++)
    if (option_has_text(parts->items[i]) && rng_one_in(rng, ++count))
      picked = i;
  return picked;
}

static enum option_arm pick_arm(struct options *state, const struct job *job, bool has_value) {
  const struct parts *parts = &job->dispatcher->focus->parts;
  uint32_t weights[OPTION_ARMS], total = 0;
  for (uint32_t arm = 0; arm < OPTION_ARMS; arm++)
    weights[arm] = min_u32(bandit_relative_yield(&state->yields, arm), MOST_OPTION_YIELD);
  weights[ARM_INPUT_FILE] = 2 * max_u32(weights[ARM_INPUT_FILE], LEAST_FILE_YIELD);
  // A file may also be ignored because it is invalid, so it still gets a little time.
  if (parts->count > PART_FIRST_OPTION && !reads_file(state, job))
    weights[ARM_INPUT_FILE] /= 8;
  if (!has_value)
    weights[ARM_OPTION_VALUE] = 0;
  if (!options_use_second_file(parts))
    weights[ARM_SECOND_FILE] = 0;
  for (uint32_t arm = 0; arm < OPTION_ARMS; arm++)
    total += weights[arm];
  uint32_t arm = 0;
  for (uint32_t pick = rng_below(job->mutation.rng, total); pick >= weights[arm]; arm++)
    pick -= weights[arm];
  return arm;
}

// ---- The list ----

// This returns an input in its one right form: no second file unless it is used, and a plain file
// if it has no options. It has no data if it would be too long.
static struct bytes pack(struct parts parts, uint8_t *out) {
  if (!options_use_second_file(&parts))
    parts.items[PART_SECOND_FILE].size = 0;
  if (parts.count == PART_FIRST_OPTION)
    parts.count = 1;
  return parts_size(&parts) <= KRAKEN_MAX_INPUT ? parts_join(&parts, out) : (struct bytes){0};
}

// An option that adds nothing would slow down all of the find's descendants, and hide which option
// opened its edges. So it is dropped before the find is saved.
static void save_with_fewest_options(const struct job *job, struct parts *parts, uint32_t edges) {
  uint8_t *buffer = job->mutation.data;
  for (uint32_t i = parts->count - 1; i >= PART_FIRST_OPTION && !must_stop(job->dispatcher); i--) {
    struct parts fewer = *parts;
    parts_remove(&fewer, i);
    if (evaluate_new_edges(job->evaluator, pack(fewer, buffer)) >= edges)
      *parts = fewer;
  }
  if (!must_stop(job->dispatcher))
    evaluate(job->evaluator, pack(*parts, buffer));
}

// Only new edges count here. Hit counts in the option parser would fill the corpus with lists.
static void fuzz_list(struct options *state, const struct job *job) {
  struct dispatcher *dispatcher = job->dispatcher;
  const struct kraken_channel *channel = dispatcher->channel;
  struct mutation m = job->mutation;
  struct option_mutation *list = &state->list;
  struct parts original = dispatcher->focus->parts;
  if (original.count == 1)
    parts_insert(&original, PART_SECOND_FILE, (struct bytes){job->input.data, 0});
  list->m = &m;
  list->table = channel->options;
  list->table_count = min_u32(channel->setup.option_count, KRAKEN_MAX_OPTIONS);
  list->records = state->records;
  dispatcher->focus = NULL;
  for (uint64_t end_ns = dispatcher->now_ns + job->budget_ns; has_time(dispatcher, end_ns);) {
    list->parts = original;
    mutate_options(list);
    struct bytes input = pack(list->parts, m.data);
    if (!input.data)
      break;
    uint32_t timeouts = channel->stats.timeouts, edges = evaluate_new_edges(job->evaluator, input);
    for (uint32_t i = 0; i < list->added_count; i++) {
      state->records[list->added[i]].uses++;
      state->records[list->added[i]].timeouts += channel->stats.timeouts != timeouts;
    }
    if (edges)
      save_with_fewest_options(job, &list->parts, edges);
  }
}

// ---- Values and the second file ----

static uint32_t repair_value(const struct focus *focus, uint8_t *value, uint32_t size) {
  return option_repair_value(value, size, value[-1] == OPTION_SEPARATE);
}

// A value may need words from the file, such as the names in an XPath expression.
static struct bytes splice_for_value(const struct parts *other, struct rng *rng) {
  uint32_t part = pick_value(other, rng);
  return part && !rng_one_in(rng, 4) ? option_value(other->items[part]) : other->items[PART_FILE];
}

static struct bytes splice_for_second_file(const struct parts *other, struct rng *rng) {
  bool has_one = other->count > PART_SECOND_FILE && other->items[PART_SECOND_FILE].size;
  return other->items[has_one ? PART_SECOND_FILE : PART_FILE];
}

static void fuzz_value(struct options *state, struct job job, uint32_t part) {
  struct focus *focus = job.dispatcher->focus;
  struct bytes name = option_name(focus->parts.items[part]);
  job.input = focus_move(focus, part, name.size + 1);
  // A comparison with a number can be solved only from a value that is a number.
  uint8_t digits[16];
  if (rng_one_in(job.mutation.rng, 3))
    job.input = option_number(job.mutation.rng, digits);
  job.cmplog_id = (uint32_t)bytes_hash(name.data, name.size) | 1;
  focus->longest = min_u32(focus->longest, LONGEST_OPTION_VALUE);
  focus->repair = repair_value;
  job.mutation.capacity = max_u32(job.input.size, LONGEST_OPTION_VALUE);
  job.mutation.splice_part = splice_for_value;
  piece_search_run(&state->values, job);
}

static void fuzz_second_file(struct options *state, struct job job) {
  job.input = focus_move(job.dispatcher->focus, PART_SECOND_FILE, 0);
  job.mutation.capacity = max_u32(job.mutation.capacity, job.input.size);
  job.mutation.splice_part = splice_for_second_file;
  piece_search_run(&state->second_files, job);
}

static struct bytes splice_for_file(const struct parts *other, struct rng *rng) {
  return other->items[PART_FILE];
}

void options_begin_job(struct job *job, struct focus *focus) {
  parts_split(&focus->parts, job->input, PARTS_OPTIONS);
  job->input = focus_move(focus, PART_FILE, 0);
  job->mutation.splice_part = splice_for_file;
  job->mutation.parts_format = PARTS_OPTIONS;
  job->dispatcher->focus = focus;
}

bool stage_options(struct options *state, const struct job *job) {
  if (!job->dispatcher->channel->setup.option_count)
    return false;
  uint32_t value = pick_value(&job->dispatcher->focus->parts, job->mutation.rng);
  state->arm = pick_arm(state, job, value);
  if (state->arm == ARM_OPTION_LIST)
    fuzz_list(state, job);
  else if (state->arm == ARM_OPTION_VALUE)
    fuzz_value(state, *job, value);
  else if (state->arm == ARM_SECOND_FILE)
    fuzz_second_file(state, *job);
  return state->arm != ARM_INPUT_FILE;
}
