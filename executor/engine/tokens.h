// Strings worth inserting into inputs: the user's dictionary and the target's own constants.
#pragma once

#include "engine/bytes.h"
#include "engine/random.h"

enum { TOKENS_MAX = 1 << 16, TOKENS_POOL_BYTES = 1 << 21 };

struct tokens {
  uint32_t count;
  uint32_t given; // the first so many are the user's
  uint32_t pool_size;
  uint32_t offsets[TOKENS_MAX];   // of a length byte in the pool
  uint32_t slots[TOKENS_MAX * 2]; // a hash set of 1 + index
  uint8_t pool[TOKENS_POOL_BYTES];
};

// Returns the token's index, or TOKENS_MAX if there is no room.
uint32_t tokens_add(struct tokens *tokens, struct bytes token);

// Adds records of a length byte and a token.
void tokens_add_records(struct tokens *tokens, const uint8_t *records, size_t size);

// There must be at least one token.
uint32_t tokens_pick(const struct tokens *tokens, struct rng *rng);

static inline struct bytes tokens_get(const struct tokens *tokens, uint32_t index) {
  const uint8_t *record = tokens->pool + tokens->offsets[index];
  return (struct bytes){record + 1, record[0]};
}
