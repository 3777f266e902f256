// The comparison log lists the comparisons that one traced run made.
#pragma once

#include "engine/bytes.h"

enum { LONGEST_OPERAND = 64 };

// The kind says what the operands are.
enum comparison_kind {
  COMPARED_INTEGERS,
  COMPARED_CONSTANT, // the second integer is a constant
  COMPARED_CASES,    // a switch: the second buffer holds its cases, as 64-bit integers
  COMPARED_MEMORY,
  COMPARED_STRINGS,
  COMPARED_SEARCH, // the second buffer was looked for in the first
};

// This is one comparison, with both of its operands.
struct comparison {
  uint32_t site;
  uint8_t kind;
  uint8_t width; // of the integers, in bytes
  uint64_t integers[2];
  struct bytes buffers[2];
};

// The log holds the comparisons in order, and a pool with copies of their buffers.
struct cmp_log {
  uint32_t count, pool_size;
  struct comparison items[4096];
  _Alignas(uint64_t) uint8_t pool[1 << 17];
};

// This returns whether the operands are buffers, and not integers.
static inline bool has_buffers(const struct comparison *c) { return c->kind >= COMPARED_MEMORY; }

// This returns whether either operand could come from the input.
static inline bool is_two_sided(const struct comparison *c) {
  return c->kind == COMPARED_INTEGERS || has_buffers(c);
}

// This returns whether the two operands were equal.
static inline bool came_out_equal(const struct comparison *c) {
  if (!has_buffers(c))
    return c->kind != COMPARED_CASES && c->integers[0] == c->integers[1];
  return c->buffers[0].size == c->buffers[1].size &&
         bytes_equal(c->buffers[0].data, c->buffers[1].data, c->buffers[0].size);
}

// This returns an integer operand, or the hash of a buffer.
static inline uint64_t operand_hash(const struct comparison *c, uint32_t side) {
  if (has_buffers(c))
    return bytes_hash(c->buffers[side].data, c->buffers[side].size);
  return c->integers[side];
}

// This returns how many cases a switch has.
static inline uint32_t case_count(const struct comparison *c) {
  return c->buffers[1].size / sizeof(uint64_t);
}

// This returns one case of a switch, as a comparison with a constant.
static inline struct comparison case_of(const struct comparison *c, uint32_t index) {
  uint64_t value = ((const uint64_t *)c->buffers[1].data)[index];
  return (struct comparison){c->site, COMPARED_CONSTANT, c->width, {c->integers[0], value}, {{0}}};
}
