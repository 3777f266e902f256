// Memory routines of the engine's own. Those in libc may be intercepted by a sanitizer, or replaced
// by the target, and would then be slow and add coverage.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) ((uint32_t)(sizeof(array) / sizeof((array)[0])))

struct bytes {
  const uint8_t *data;
  uint32_t size;
};

void bytes_move(void *to, const void *from, size_t size); // the ranges may overlap
void bytes_fill(void *to, uint8_t value, size_t size);
bool bytes_equal(const void *a, const void *b, size_t size);
uint64_t bytes_hash(const uint8_t *data, size_t size);

// The first place from `start` on that holds `byte`, but for the `ignored` bits; else the size.
uint32_t bytes_find(struct bytes in, uint32_t start, uint8_t byte, uint8_t ignored);

static inline uint32_t min_u32(uint32_t a, uint32_t b) { return a < b ? a : b; }
static inline uint32_t max_u32(uint32_t a, uint32_t b) { return a > b ? a : b; }

static inline uint64_t hash_mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15U;
  return hash ^ hash >> 29;
}

// Integers of 1 to 8 bytes, in either order.
static inline uint64_t load_integer(const uint8_t *at, uint32_t width, bool big_endian) {
  uint64_t value = 0;
  for (uint32_t i = 0; i < width; i++)
    value = value << 8 | at[big_endian ? i : width - 1 - i];
  return value;
}

static inline void store_integer(uint8_t *at, uint64_t value, uint32_t width, bool big_endian) {
  for (uint32_t i = 0; i < width; i++, value >>= 8)
    at[big_endian ? width - 1 - i : i] = (uint8_t)value;
}
