// This file holds the edits that mutators are made of.
#pragma once

#include "engine/bytes.h"
#include "engine/cmp_log.h"
#include "engine/parts.h"
#include "engine/random.h"
#include "engine/tokens.h"
#include "protocol.h"

// A mutation is an input that is being changed, and all that a mutator may draw on.
struct mutation {
  uint8_t *data;
  uint32_t size, capacity;
  struct rng *rng;
  const struct tokens *tokens, *long_tokens;
  struct bytes token; // result: the last one that was used
  const struct cmp_log *log;
  const struct kraken_shared_corpus *shared_corpus; // other inputs, to splice from
  uint32_t entry_count;
  // If inputs have several parts, this picks the piece of another input to splice from.
  struct bytes (*splice_part)(const struct parts *other, struct rng *rng);
  enum parts_format parts_format;
};

// A mutator returns false, and leaves the input alone, where it does not apply.
typedef bool mutator(struct mutation *mutation);

// This returns the input of an entry of the shared corpus.
static inline struct bytes entry_input(const struct kraken_shared_corpus *shared_corpus,
                                       uint32_t index) {
  const struct kraken_entry *entry = &shared_corpus->entries[index];
  size_t lists = sizeof(uint32_t) * ((size_t)entry->feature_count + entry->region_count);
  return (struct bytes){(const uint8_t *)shared_corpus + entry->offset + lists, entry->size};
}

// This returns the mutant as it now is.
static inline struct bytes mutation_input(const struct mutation *m) {
  return (struct bytes){m->data, m->size};
}

// This starts again from a copy of `input`.
static inline void mutation_reset(struct mutation *m, struct bytes input) {
  bytes_move(m->data, input.data, input.size);
  m->size = input.size;
}

// This returns a random token, or an empty one if there are none.
static inline struct bytes pick_token(struct mutation *m) {
  if (!m->tokens->count)
    return (struct bytes){0};
  return m->token = tokens_get(m->tokens, tokens_pick(m->tokens, m->rng));
}

// This returns a random input of the corpus, or an empty one if there are none.
static inline struct bytes pick_corpus_input(struct mutation *m) {
  if (!m->entry_count)
    return (struct bytes){m->data, 0};
  // Entries that reached new edges hold more of the format, and less filler.
  uint32_t index = rng_below(m->rng, m->entry_count);
  for (int tries = 0; tries < 3 && !m->shared_corpus->entries[index].own_edge_count; tries++)
    index = rng_below(m->rng, m->entry_count);
  return entry_input(m->shared_corpus, index);
}

// This returns random bytes of the corpus to splice from, which may be none.
static inline struct bytes pick_splice_source(struct mutation *m) {
  if (!m->splice_part)
    return pick_corpus_input(m);
  struct parts other;
  parts_split(&other, pick_corpus_input(m), m->parts_format);
  return m->splice_part(&other, m->rng);
}

// This returns a length from 1 to `limit`, which must not be 0. Every doubling is about as likely.
static inline uint32_t pick_length(struct mutation *m, uint32_t limit) {
  uint32_t scale = 4U << rng_below(m->rng, rng_one_in(m->rng, 8) ? 12 : 5);
  return 1 + rng_below(m->rng, min_u32(limit, scale));
}

// This makes `removed` bytes at `at` into `added` bytes, which the caller then fills. Like the
// edits below, it returns false if there is no room.
static inline bool resize_span(struct mutation *m, uint32_t at, uint32_t removed, uint32_t added) {
  if (m->size - removed + added > m->capacity)
    return false;
  if (removed != added)
    bytes_move(m->data + at + added, m->data + at + removed, m->size - at - removed);
  m->size = m->size - removed + added;
  return true;
}

// This replaces `removed` bytes at `at`. `with` must lie outside the input.
static inline bool replace_span(struct mutation *m, uint32_t at, uint32_t removed,
                                struct bytes with) {
  if (!resize_span(m, at, removed, with.size))
    return false;
  bytes_move(m->data + at, with.data, with.size);
  return true;
}

// This inserts a copy of the input's own `size` bytes at `from`.
static inline bool insert_copy(struct mutation *m, uint32_t at, uint32_t from, uint32_t size) {
  if (!resize_span(m, at, 0, size))
    return false;
  uint32_t before = from < at ? min_u32(size, at - from) : 0; // the rest has just moved
  bytes_move(m->data + at, m->data + from, before);
  bytes_move(m->data + at + before, m->data + from + before + size, size - before);
  return true;
}
