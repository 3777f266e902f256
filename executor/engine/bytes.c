// This file copies, fills, compares and searches memory without libc.
#include "engine/bytes.h"

#include <emmintrin.h>

typedef uint8_t block __attribute__((vector_size(16), aligned(1), may_alias));
typedef uint32_t word __attribute__((aligned(1), may_alias));

// This reads everything before it writes anything.
static void move_short(uint8_t *to, const uint8_t *from, size_t size) {
  if (size >= 4) {
    size_t middle = size / 8 * 4;
    word a = *(const word *)from, b = *(const word *)(from + middle);
    word c = *(const word *)(from + size - 4 - middle), d = *(const word *)(from + size - 4);
    *(word *)to = a, *(word *)(to + middle) = b;
    *(word *)(to + size - 4 - middle) = c, *(word *)(to + size - 4) = d;
  } else if (size) {
    uint8_t a = from[0], b = from[size / 2], c = from[size - 1];
    to[0] = a, to[size / 2] = b, to[size - 1] = c;
  }
}

void bytes_move(void *to, const void *from, size_t size) {
  uint8_t *out = to;
  const uint8_t *in = from;
  if (size < sizeof(block)) {
    move_short(out, in, size);
    return;
  }
  size_t last = size - sizeof(block);
  block head = *(const block *)in, tail = *(const block *)(in + last);
  if ((uintptr_t)out - (uintptr_t)in >= size) {
    for (size_t i = sizeof(block); i < last; i += sizeof(block))
      *(block *)(out + i) = *(const block *)(in + i);
  } else {
    for (size_t i = last; i > sizeof(block); i -= sizeof(block))
      *(block *)(out + i - sizeof(block)) = *(const block *)(in + i - sizeof(block));
  }
  *(block *)out = head;
  *(block *)(out + last) = tail;
}

void bytes_fill(void *to, uint8_t value, size_t size) {
  uint8_t *out = to;
  block pattern = (block){0} + value;
  size_t i = 0;
  for (; i + sizeof(block) <= size; i += sizeof(block))
    *(block *)(out + i) = pattern;
  for (; i < size; i++)
    out[i] = value;
}

bool bytes_equal(const void *a, const void *b, size_t size) {
  for (size_t i = 0; i < size; i++)
    if (((const uint8_t *)a)[i] != ((const uint8_t *)b)[i])
      return false;
  return true;
}

uint64_t bytes_hash(const uint8_t *data, size_t size) {
  uint64_t hash = hash_mix(1, size);
  for (size_t i = 0; i < size; i++)
    hash = hash_mix(hash, data[i]);
  return hash;
}

uint32_t bytes_find(struct bytes in, uint32_t start, uint8_t byte, uint8_t ignored) {
  byte |= ignored;
  for (; start + sizeof(block) <= in.size; start += sizeof(block)) {
    int hits = _mm_movemask_epi8((__m128i)((*(const block *)(in.data + start) | ignored) == byte));
    if (hits)
      return start + (uint32_t)__builtin_ctz((uint32_t)hits);
  }
  while (start < in.size && (in.data[start] | ignored) != byte)
    start++;
  return min_u32(start, in.size);
}
