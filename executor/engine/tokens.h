// A set of strings worth inserting into inputs, which favours those that have led to finds.
#pragma once

#include "engine/bytes.h"
#include "engine/random.h"

enum { TOKENS_MAX = 1 << 16, TOKENS_POOL_BYTES = 1 << 22, LONGEST_TOKEN = 32 };

struct tokens {
  uint32_t count;
  uint32_t given; // the first so many are the user's
  uint32_t pool_size;
  uint32_t wins;
  uint32_t winners[1024];         // a ring of the latest
  uint32_t offsets[TOKENS_MAX];   // of a length byte in the pool
  uint32_t slots[TOKENS_MAX * 2]; // a hash set of 1 + index
  uint8_t pool[TOKENS_POOL_BYTES];
};

// Returns the token's index, or TOKENS_MAX if there is no room. It has 1 to 255 bytes.
uint32_t tokens_add(struct tokens *tokens, struct bytes token);

// Adds records of a length byte and a string. Those too long for a token go to `phrases`.
void tokens_add_records(struct tokens *tokens, struct tokens *phrases, const uint8_t *records,
                        size_t size);

// Notes that a string, which may be new, has led to a find.
void tokens_reward(struct tokens *tokens, struct bytes token);

// There must be at least one token.
uint32_t tokens_pick(const struct tokens *tokens, struct rng *rng);

static inline struct bytes tokens_get(const struct tokens *tokens, uint32_t index) {
  const uint8_t *record = tokens->pool + tokens->offsets[index];
  return (struct bytes){record + 1, record[0]};
}
