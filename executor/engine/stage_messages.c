// This file chooses the message that a job works on, and mutates whole sequences of messages.
#include "engine/stage_messages.h"

enum {
  OLD_MESSAGE_WEIGHT = 4, // with equal yields, against 1 for each of the other arms
  MOST_YIELD = 2 * BANDIT_FIND,
  LEAST_YIELD = BANDIT_FIND / 2,
};

static struct bytes any_message(const struct parts *conversation, struct rng *rng) {
  return conversation->items[rng_below(rng, conversation->count)];
}

// ---- Edits of a sequence. One that does not apply leaves it as it is. ----

static void insert_message(struct parts *own, struct mutation *m) {
  uint32_t at = rng_one_in(m->rng, 2) ? own->count : rng_below(m->rng, own->count + 1);
  parts_insert(own, at, pick_splice_source(m));
}

static void replace_message(struct parts *own, struct mutation *m) {
  own->items[rng_below(m->rng, own->count)] = pick_splice_source(m);
}

static void drop_message(struct parts *own, struct mutation *m) {
  if (own->count > 1)
    parts_remove(own, rng_below(m->rng, own->count));
}

static void repeat_message(struct parts *own, struct mutation *m) {
  uint32_t index = rng_below(m->rng, own->count);
  uint32_t at = rng_one_in(m->rng, 2) ? index : own->count;
  for (uint32_t times = rng_one_in(m->rng, 8) ? rng_below(m->rng, KRAKEN_MAX_PARTS) : 1; times--;)
    parts_insert(own, at, own->items[index]);
}

static void swap_messages(struct parts *own, struct mutation *m) {
  struct bytes *one = &own->items[rng_below(m->rng, own->count)], held = *one;
  struct bytes *other = &own->items[rng_below(m->rng, own->count)];
  *one = *other, *other = held;
}

// The start of this conversation goes on with the end of another.
static void splice_messages(struct parts *own, struct mutation *m) {
  struct parts other;
  parts_split(&other, pick_corpus_input(m), PARTS_MESSAGES);
  own->count = 1 + rng_below(m->rng, own->count);
  for (uint32_t i = rng_below(m->rng, other.count); i < other.count; i++)
    parts_insert(own, own->count, other.items[i]);
}

// A server must cope with a request that arrives in pieces.
static void split_message(struct parts *own, struct mutation *m) {
  uint32_t index = rng_below(m->rng, own->count);
  struct bytes whole = own->items[index];
  uint32_t size = whole.size > 1 ? 1 + rng_below(m->rng, whole.size - 1) : 0;
  if (size && parts_insert(own, index + 1, (struct bytes){whole.data + size, whole.size - size}))
    own->items[index].size = size;
}

static void (*const edits[])(struct parts *own, struct mutation *m) = {
    insert_message, insert_message, insert_message,  replace_message, drop_message,
    repeat_message, swap_messages,  splice_messages, split_message,
};

bool stage_messages(struct messages *state, const struct job *job) {
  struct dispatcher *dispatcher = job->dispatcher;
  if (!dispatcher->channel->setup.socket[0] || state->arm != ARM_SEQUENCE)
    return false;
  const struct parts *original = &dispatcher->focus->parts;
  struct mutation m = job->mutation;
  dispatcher->focus = NULL;
  for (uint64_t end_ns = dispatcher->now_ns + job->budget_ns; has_time(dispatcher, end_ns);) {
    struct parts own = *original;
    for (uint32_t count = 1U << rng_below(m.rng, 3); count--;)
      edits[rng_below(m.rng, COUNT_OF(edits))](&own, &m);
    while (parts_size(&own) > KRAKEN_MAX_INPUT)
      own.count--;
    evaluate(job->evaluator, parts_join(&own, m.data));
  }
  return true;
}

// ---- Finds ----

// A needless message would slow down all of a find's descendants, so it is dropped first. And since
// any longer conversation has new hit counts, only a new edge makes one worth keeping.
static bool screen_find(struct evaluator *evaluator, void *context, uint32_t edges) {
  struct messages *state = context;
  struct dispatcher *dispatcher = evaluator->dispatcher;
  struct bytes input = dispatcher->run.input;
  struct parts own;
  parts_split(&own, input, PARTS_MESSAGES);
  if (!edges || own.count == 1)
    return own.count > 1 && state->arm != ARM_OLD_MESSAGE;
  bytes_move(state->whole, input.data, input.size);
  parts_split(&own, (struct bytes){state->whole, input.size}, PARTS_MESSAGES);
  struct focus *focus = dispatcher->focus;
  struct compressed_part *compressed = dispatcher->compressed;
  dispatcher->focus = NULL, dispatcher->compressed = NULL, evaluator->screen = NULL;
  for (uint32_t i = own.count; i-- && own.count > 1 && !must_stop(dispatcher);) {
    struct parts fewer = own;
    parts_remove(&fewer, i);
    if (evaluate_new_edges(evaluator, parts_join(&fewer, state->shorter)) >= edges)
      own = fewer;
  }
  if (!must_stop(dispatcher))
    evaluate(evaluator, parts_join(&own, state->shorter));
  dispatcher->focus = focus, dispatcher->compressed = compressed, evaluator->screen = screen_find;
  return true;
}

// ---- Jobs ----

static enum message_arm pick_arm(const struct messages *state, struct rng *rng) {
  uint32_t weights[MESSAGE_ARMS], total = 0, arm = 0;
  for (uint32_t i = 0; i < MESSAGE_ARMS; i++) {
    uint32_t yield = min_u32(bandit_relative_yield(&state->yields, i), MOST_YIELD);
    total += weights[i] = max_u32(yield, LEAST_YIELD) * (i ? 1 : OLD_MESSAGE_WEIGHT);
  }
  for (uint32_t pick = rng_below(rng, total); arm + 1 < MESSAGE_ARMS && pick >= weights[arm]; arm++)
    pick -= weights[arm];
  return arm;
}

void messages_begin_job(struct messages *state, struct job *job, struct focus *focus) {
  struct mutation *m = &job->mutation;
  struct parts *own = &focus->parts;
  m->splice_part = any_message;
  m->parts_format = PARTS_MESSAGES;
  // The empty conversation has all of the start-up's coverage, so it is scheduled far too often.
  if (!job->input.size) {
    job->input = pick_corpus_input(m);
    job->entry = KRAKEN_NONE;
  }
  parts_split(own, job->input, PARTS_MESSAGES);
  state->yields.count = MESSAGE_ARMS;
  state->arm = pick_arm(state, m->rng);
  if (state->arm == ARM_NEW_MESSAGE) {
    if (parts_insert(own, own->count, pick_splice_source(m)) && parts_size(own) > KRAKEN_MAX_INPUT)
      own->count--;
    job->entry = KRAKEN_NONE;
  }
  // The last message is likeliest to be the one that reached something new.
  bool takes_last = state->arm == ARM_NEW_MESSAGE || rng_one_in(m->rng, 2);
  job->input = focus_move(focus, takes_last ? own->count - 1 : rng_below(m->rng, own->count), 0);
  job->dispatcher->focus = focus;
  job->evaluator->screen = screen_find;
  job->evaluator->screen_context = state;
}

void messages_end_job(struct messages *state, const struct job *job, struct arm result) {
  job->evaluator->screen = NULL;
  bandit_update(&state->yields, state->arm, result);
  bandit_refresh(&state->yields);
}
