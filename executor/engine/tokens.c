// This file stores tokens without duplicates, and picks among them.
#include "engine/tokens.h"

enum { NEIGHBOURS = 16 };

// This returns the slot that holds the token, or the empty one where it belongs.
static uint32_t find_slot(const struct tokens *tokens, struct bytes token) {
  uint32_t slot = bytes_hash(token.data, token.size) % COUNT_OF(tokens->slots);
  for (; tokens->slots[slot]; slot = (slot + 1) % COUNT_OF(tokens->slots)) {
    struct bytes other = tokens_get(tokens, tokens->slots[slot] - 1);
    if (other.size == token.size && bytes_equal(other.data, token.data, token.size))
      break;
  }
  return slot;
}

// This returns the token's index, or TOKENS_MAX if there is no room. The token has 1 to 255 bytes.
static uint32_t add(struct tokens *tokens, struct bytes token, bool is_permanent) {
  uint32_t slot = find_slot(tokens, token);
  if (tokens->slots[slot]) {
    tokens->is_permanent[tokens->slots[slot] - 1] |= is_permanent;
    return tokens->slots[slot] - 1;
  }
  if (tokens->count == TOKENS_MAX || tokens->pool_size + 1 + token.size > TOKENS_POOL_BYTES)
    return TOKENS_MAX;
  uint8_t *record = tokens->pool + tokens->pool_size;
  record[0] = (uint8_t)token.size;
  bytes_move(record + 1, token.data, token.size);
  tokens->offsets[tokens->count] = tokens->pool_size;
  tokens->is_permanent[tokens->count] = is_permanent;
  tokens->pool_size += 1 + token.size;
  tokens->slots[slot] = ++tokens->count;
  return tokens->count - 1;
}

static void add_records(struct tokens *tokens, struct tokens *long_tokens, const uint8_t *records,
                        size_t size, bool is_permanent) {
  // Empty records are padding from the linker.
  for (size_t at = 0; at < size && records[at] < size - at; at += 1U + records[at])
    if (records[at])
      add(records[at] > LONGEST_TOKEN ? long_tokens : tokens,
          (struct bytes){records + at + 1, records[at]}, is_permanent);
}

void tokens_add_records(struct tokens *tokens, struct tokens *long_tokens, const uint8_t *records,
                        size_t size) {
  add_records(tokens, long_tokens, records, size, true);
}

void tokens_reward(struct tokens *tokens, struct bytes token) {
  uint32_t index = add(tokens, token, !tokens->slots[find_slot(tokens, token)]);
  if (index < TOKENS_MAX)
    tokens->useful[tokens->useful_count++ % COUNT_OF(tokens->useful)] = index;
}

void tokens_replace_dictionary(struct tokens *tokens, const struct tokens *old,
                               const uint8_t *records, size_t size) {
  if (tokens->count)
    bytes_fill(tokens->slots, 0, sizeof tokens->slots);
  tokens->count = tokens->pool_size = tokens->useful_count = 0;
  add_records(tokens, tokens, records, size, false); // the user's tokens may have any length
  tokens->dictionary_count = tokens->count;
  for (uint32_t i = 0; i < old->count; i++)
    if (old->is_permanent[i])
      add(tokens, tokens_get(old, i), true);
  for (uint32_t i = 0; i < min_u32(old->useful_count, COUNT_OF(old->useful)); i++) {
    uint32_t place = tokens->slots[find_slot(tokens, tokens_get(old, old->useful[i]))];
    if (place)
      tokens->useful[tokens->useful_count++] = place - 1;
  }
}

uint32_t tokens_pick(const struct tokens *tokens, struct rng *rng) {
  uint32_t way = rng_below(rng, 4),
           useful = min_u32(tokens->useful_count, COUNT_OF(tokens->useful));
  if (way < 2 && rng_below(rng, 8) < useful) {
    uint32_t chosen = tokens->useful[rng_below(rng, useful)];
    // Tokens are in the order of the source, where keywords stand together.
    uint32_t neighbour = chosen + rng_below(rng, 2 * NEIGHBOURS + 1) - NEIGHBOURS;
    return way && neighbour < tokens->count ? neighbour : chosen;
  }
  // A short dictionary must not be lost among a large program's strings.
  return rng_below(rng,
                   tokens->dictionary_count && way % 2 ? tokens->dictionary_count : tokens->count);
}
