// This file encodes operands in binary, in decimal, in hex and as strings, and looks for them.
#include "engine/cmp_encode.h"

#include "engine/text.h"

static uint64_t low_bytes(uint64_t value, uint32_t width) {
  return width >= 8 ? value : value & (((uint64_t)1 << width * 8) - 1);
}

static int64_t with_sign(uint64_t value, uint32_t width) {
  uint32_t spare = 64 - width * 8;
  return (int64_t)(value << spare) >> spare;
}

// This returns whether a field of `width` bytes could have been widened to this value, with or
// without sign.
static bool fits(uint64_t value, uint32_t full_width, uint32_t width) {
  return low_bytes(value, width) == value ||
         with_sign(value, width) == with_sign(value, full_width);
}

static bool encode_binary(struct substitution *substitution, uint64_t from, uint64_t to,
                          uint32_t full_width, uint32_t encoding) {
  uint32_t least = 1, width = 8U >> encoding / 2;
  while (!fits(from, full_width, least) || !fits(to, full_width, least))
    least++;
  if (width == 1 && (least & (least - 1)))
    width = least; // such as a field of 24 bits
  bool big_endian = encoding % 2;
  if (width < least || width > full_width || (big_endian && width == 1))
    return false;
  substitution->match = MATCH_EXACT;
  substitution->from_size = substitution->to_size = substitution->removed = width;
  store_integer(substitution->from, from, width, big_endian);
  store_integer(substitution->to, to, width, big_endian);
  return true;
}

static bool encode_text(struct substitution *substitution, uint64_t from, uint64_t to,
                        uint32_t width, uint32_t encoding) {
  substitution->match = MATCH_NUMBER;
  if (encoding == 0) {
    substitution->from_size = write_digits(substitution->from, from, 10, 'a', 1);
    substitution->to_size = write_digits(substitution->to, to, 10, 'a', 1);
  } else if (encoding == 1) {
    if (with_sign(from, width) >= 0 && with_sign(to, width) >= 0)
      return false;
    substitution->from_size = write_signed(substitution->from, with_sign(from, width));
    substitution->to_size = write_signed(substitution->to, with_sign(to, width));
  } else {
    if (from < 10 && to < 10)
      return false;
    uint8_t ten = encoding == 2 ? 'a' : 'A';
    substitution->from_size = write_digits(substitution->from, from, 16, ten, 1);
    substitution->to_size = write_digits(substitution->to, to, 16, ten, substitution->from_size);
  }
  substitution->removed = substitution->from_size;
  return true;
}

// A string replaces the other, or is written over it with its NUL. A string that was searched for
// is inserted.
static bool encode_buffers(struct substitution *substitution, const struct comparison *c,
                           uint32_t side, uint32_t encoding) {
  struct bytes from = c->buffers[side], to = c->buffers[!side];
  if (encoding > (c->kind == COMPARED_STRINGS) || !to.size)
    return false;
  substitution->match = MATCH_LOOSE;
  substitution->from_size = from.size;
  substitution->to_size = to.size + encoding;
  bytes_move(substitution->from, from.data, from.size);
  bytes_move(substitution->to, to.data, to.size);
  substitution->to[to.size] = 0;
  substitution->removed = encoding ? substitution->to_size : from.size;
  if (c->kind == COMPARED_SEARCH && !side)
    substitution->removed = 0;
  return true;
}

bool substitution_encode(struct substitution *substitution, const struct comparison *c,
                         uint32_t side, uint32_t encoding, int delta) {
  if (has_buffers(c))
    return encode_buffers(substitution, c, side, encoding);
  uint64_t from = low_bytes(c->integers[side], c->width);
  uint64_t to = low_bytes(c->integers[!side] + (uint64_t)delta, c->width);
  if (encoding < FIRST_TEXT_ENCODING)
    return encode_binary(substitution, from, to, c->width, encoding);
  return encode_text(substitution, from, to, c->width, encoding - FIRST_TEXT_ENCODING);
}

static bool matches_loosely(const struct substitution *substitution, struct bytes input,
                            uint32_t at) {
  uint32_t size = min_u32(substitution->from_size, input.size - at);
  for (uint32_t i = 0; i < size; i++)
    if (lower_case(input.data[at + i]) != lower_case(substitution->from[i]))
      return false;
  for (uint32_t i = size; i < substitution->from_size; i++)
    if (substitution->from[i])
      return false; // only a zeroed buffer explains bytes past the end
  return true;
}

uint32_t substitution_find(const struct substitution *substitution, struct bytes input,
                           uint32_t start) {
  if (!substitution->from_size)
    return start <= input.size ? start : NOWHERE;
  if (substitution->match != MATCH_LOOSE) {
    for (uint32_t at = start; (at = bytes_find(input, at, substitution->from[0], 0)) < input.size;
         at++)
      if (substitution->from_size <= input.size - at &&
          bytes_equal(input.data + at, substitution->from, substitution->from_size))
        return at;
    return NOWHERE;
  }
  for (uint32_t at = start; at <= input.size; at++)
    if (matches_loosely(substitution, input,
                        at = bytes_find(input, at, substitution->from[0], CASE_BIT)))
      return at;
  return NOWHERE;
}

uint32_t substitution_find_around(const struct substitution *substitution, struct bytes input,
                                  uint32_t start) {
  uint32_t at = substitution_find(substitution, input, start);
  return at == NOWHERE && start ? substitution_find(substitution, input, 0) : at;
}

bool substitution_apply(const struct substitution *substitution, struct mutation *m, uint32_t at) {
  uint32_t removed = min_u32(substitution->removed, m->size - at);
  while (substitution->match == MATCH_NUMBER && removed < substitution->to_size && at &&
         m->data[at - 1] == '0')
    at--, removed++;
  return replace_span(m, at, removed, (struct bytes){substitution->to, substitution->to_size});
}
