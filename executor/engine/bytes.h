// These are the engine's own memory routines. Those in libc may be intercepted by a sanitizer, or
// replaced by the target, and would then be slow and add coverage.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) ((uint32_t)(sizeof(array) / sizeof((array)[0])))

// This refers to some bytes, and does not own them.
struct bytes {
  const uint8_t *data;
  uint32_t size;
};

// This copies as memmove does, so the ranges may overlap.
void bytes_move(void *to, const void *from, size_t size);

// This sets every byte, as memset does.
void bytes_fill(void *to, uint8_t value, size_t size);

// This returns whether two ranges hold the same bytes.
bool bytes_equal(const void *a, const void *b, size_t size);

// This returns a quick hash, which is not cryptographic.
uint64_t bytes_hash(const uint8_t *data, size_t size);

// This returns the first place from `start` on that holds `byte`, apart from the `ignored` bits. It
// returns the size if there is none.
uint32_t bytes_find(struct bytes in, uint32_t start, uint8_t byte, uint8_t ignored);

// These return the smaller and the larger of two numbers.
static inline uint32_t min_u32(uint32_t a, uint32_t b) { return a < b ? a : b; }
static inline uint32_t max_u32(uint32_t a, uint32_t b) { return a > b ? a : b; }

// This adds a value to a hash.
static inline uint64_t hash_mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15U;
  return hash ^ hash >> 29;
}

// This reads an integer of 1 to 8 bytes, in either byte order.
static inline uint64_t load_integer(const uint8_t *at, uint32_t width, bool big_endian) {
  uint64_t value = 0;
  for (uint32_t i = 0; i < width; i++)
    value = value << 8 | at[big_endian ? i : width - 1 - i];
  return value;
}

// This writes an integer of 1 to 8 bytes, in either byte order.
static inline void store_integer(uint8_t *at, uint64_t value, uint32_t width, bool big_endian) {
  for (uint32_t i = 0; i < width; i++, value >>= 8)
    at[big_endian ? width - 1 - i : i] = (uint8_t)value;
}

// This returns the bytes of a string, without its NUL.
static inline struct bytes bytes_of_string(const char *text) {
  uint32_t size = 0;
  while (text[size])
    size++;
  return (struct bytes){(const uint8_t *)text, size};
}
