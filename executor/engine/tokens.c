#include "engine/tokens.h"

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

void tokens_add_records(struct tokens *tokens, const uint8_t *records, size_t size) {
  // Empty records are padding from the linker.
  for (size_t at = 0; at < size && records[at] < size - at; at += 1U + records[at])
    if (records[at])
      tokens_add(tokens, (struct bytes){records + at + 1, records[at]});
}

uint32_t tokens_pick(const struct tokens *tokens, struct rng *rng) {
  // A short dictionary must not drown among a large program's strings.
  bool given = tokens->given && rng_one_in(rng, 2);
  return rng_below(rng, given ? tokens->given : tokens->count);
}
