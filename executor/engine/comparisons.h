// The comparisons that one traced run made.
#pragma once

#include "engine/bytes.h"

enum { LONGEST_OPERAND = 64 };

enum comparison_kind {
  COMPARED_INTEGERS,
  COMPARED_CONSTANT, // the second integer is a constant
  COMPARED_CASES,    // a switch: the second buffer holds its cases, as 64-bit integers
  COMPARED_MEMORY,
  COMPARED_STRINGS,
  COMPARED_SEARCH, // the second buffer was looked for in the first
};

struct comparison {
  uint32_t site;
  uint8_t kind;
  uint8_t width; // of the integers, in bytes
  uint64_t integers[2];
  struct bytes buffers[2];
};

struct comparisons {
  uint32_t count, pool_size;
  struct comparison items[4096];
  _Alignas(uint64_t) uint8_t pool[1 << 17];
};

static inline bool has_buffers(const struct comparison *c) { return c->kind >= COMPARED_MEMORY; }

// Whether either operand could come from the input.
static inline bool is_two_sided(const struct comparison *c) {
  return c->kind == COMPARED_INTEGERS || has_buffers(c);
}

static inline bool came_out_equal(const struct comparison *c) {
  if (!has_buffers(c))
    return c->kind != COMPARED_CASES && c->integers[0] == c->integers[1];
  return c->buffers[0].size == c->buffers[1].size &&
         bytes_equal(c->buffers[0].data, c->buffers[1].data, c->buffers[0].size);
}

static inline uint64_t operand_hash(const struct comparison *c, uint32_t side) {
  if (has_buffers(c))
    return bytes_hash(c->buffers[side].data, c->buffers[side].size);
  return c->integers[side];
}

static inline uint32_t case_count(const struct comparison *c) {
  return c->buffers[1].size / sizeof(uint64_t);
}

// One case of a switch, as a comparison with a constant.
static inline struct comparison case_of(const struct comparison *c, uint32_t index) {
  uint64_t value = ((const uint64_t *)c->buffers[1].data)[index];
  return (struct comparison){c->site, COMPARED_CONSTANT, c->width, {c->integers[0], value}, {{0}}};
}
