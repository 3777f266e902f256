#include "engine/tokens.h"

enum { NEIGHBOURS = 16 };

uint32_t tokens_add(struct tokens *tokens, struct bytes token) {
  uint32_t slot = bytes_hash(token.data, token.size) % COUNT_OF(tokens->slots);
  for (; tokens->slots[slot]; slot = (slot + 1) % COUNT_OF(tokens->slots)) {
    struct bytes other = tokens_get(tokens, tokens->slots[slot] - 1);
    if (other.size == token.size && bytes_equal(other.data, token.data, token.size))
      return tokens->slots[slot] - 1;
  }
  if (tokens->count == TOKENS_MAX || tokens->pool_size + 1 + token.size > TOKENS_POOL_BYTES)
    return TOKENS_MAX;
  uint8_t *record = tokens->pool + tokens->pool_size;
  record[0] = (uint8_t)token.size;
  bytes_move(record + 1, token.data, token.size);
  tokens->offsets[tokens->count] = tokens->pool_size;
  tokens->pool_size += 1 + token.size;
  tokens->slots[slot] = ++tokens->count;
  return tokens->count - 1;
}

void tokens_add_records(struct tokens *tokens, struct tokens *phrases, const uint8_t *records,
                        size_t size) {
  // Empty records are padding from the linker.
  for (size_t at = 0; at < size && records[at] < size - at; at += 1U + records[at])
    if (records[at])
      tokens_add(records[at] > LONGEST_TOKEN ? phrases : tokens,
                 (struct bytes){records + at + 1, records[at]});
}

void tokens_reward(struct tokens *tokens, struct bytes token) {
  uint32_t index = tokens_add(tokens, token);
  if (index < TOKENS_MAX)
    tokens->winners[tokens->wins++ % COUNT_OF(tokens->winners)] = index;
}

uint32_t tokens_pick(const struct tokens *tokens, struct rng *rng) {
  uint32_t way = rng_below(rng, 4), winners = min_u32(tokens->wins, COUNT_OF(tokens->winners));
  if (way < 2 && rng_below(rng, 8) < winners) {
    uint32_t winner = tokens->winners[rng_below(rng, winners)];
    // Tokens are in the order of the source, where keywords stand together.
    uint32_t neighbour = winner + rng_below(rng, 2 * NEIGHBOURS + 1) - NEIGHBOURS;
    return way && neighbour < tokens->count ? neighbour : winner;
  }
  // A short dictionary must not drown among a large program's strings.
  return rng_below(rng, tokens->given && way % 2 ? tokens->given : tokens->count);
}
