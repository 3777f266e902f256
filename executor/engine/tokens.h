// Tokens are strings that mutators insert: the user's dictionary, and the target's own strings.
#pragma once

#include "engine/bytes.h"
#include "engine/random.h"

enum { TOKENS_MAX = 1 << 16, TOKENS_POOL_BYTES = 1 << 22, LONGEST_TOKEN = 32 };

// This is a set of tokens, which favours those that have led to finds.
struct tokens {
  uint32_t count;
  uint32_t dictionary_count; // the first so many are the user's
  uint32_t pool_size;
  uint32_t useful_count;
  uint32_t useful[1024];          // a ring of the tokens that have lately led to finds
  uint32_t offsets[TOKENS_MAX];   // of each token's length byte in the pool
  bool is_permanent[TOKENS_MAX];  // the token came from the target, so it outlasts a dictionary
  uint32_t slots[TOKENS_MAX * 2]; // a hash set of 1 + index
  uint8_t pool[TOKENS_POOL_BYTES];
};

// This adds the target's strings, which are records of a length byte and a string. Those longer
// than LONGEST_TOKEN go to `long_tokens`.
void tokens_add_records(struct tokens *tokens, struct tokens *long_tokens, const uint8_t *records,
                        size_t size);

// This makes `tokens` a copy of `old` that has these records in place of the user's dictionary.
// The tokens that remain keep their weights.
void tokens_replace_dictionary(struct tokens *tokens, const struct tokens *old,
                               const uint8_t *records, size_t size);

// This notes that a string, which may be new to the set, has led to a find.
void tokens_reward(struct tokens *tokens, struct bytes token);

// This returns the index of a random token. The set must not be empty.
uint32_t tokens_pick(const struct tokens *tokens, struct rng *rng);

// This returns the token that has this index.
static inline struct bytes tokens_get(const struct tokens *tokens, uint32_t index) {
  const uint8_t *record = tokens->pool + tokens->offsets[index];
  return (struct bytes){record + 1, record[0]};
}
