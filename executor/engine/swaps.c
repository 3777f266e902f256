#include "engine/swaps.h"

#include "engine/text.h"

static uint64_t low_bytes(uint64_t value, uint32_t width) {
  return width >= 8 ? value : value & (((uint64_t)1 << width * 8) - 1);
}

static int64_t with_sign(uint64_t value, uint32_t width) {
  uint32_t spare = 64 - width * 8;
  return (int64_t)(value << spare) >> spare;
}

// Whether a field of `width` bytes could have been widened to this value, with or without sign.
static bool fits(uint64_t value, uint32_t full_width, uint32_t width) {
  return low_bytes(value, width) == value ||
         with_sign(value, width) == with_sign(value, full_width);
}

static bool spell_binary(struct swap *swap, uint64_t from, uint64_t to, uint32_t full_width,
                         uint32_t spelling) {
  uint32_t least = 1, width = 8U >> spelling / 2;
  while (!fits(from, full_width, least) || !fits(to, full_width, least))
    least++;
  if (width == 1 && (least & (least - 1)))
    width = least; // such as a field of 24 bits
  bool big_endian = spelling % 2;
  if (width < least || width > full_width || (big_endian && width == 1))
    return false;
  swap->fit = SWAP_EXACT;
  swap->from_size = swap->to_size = swap->removed = width;
  store_integer(swap->from, from, width, big_endian);
  store_integer(swap->to, to, width, big_endian);
  return true;
}

static bool spell_text(struct swap *swap, uint64_t from, uint64_t to, uint32_t width,
                       uint32_t spelling) {
  swap->fit = SWAP_NUMBER;
  if (spelling == 0) {
    swap->from_size = write_digits(swap->from, from, 10, 'a', 1);
    swap->to_size = write_digits(swap->to, to, 10, 'a', 1);
  } else if (spelling == 1) {
    if (with_sign(from, width) >= 0 && with_sign(to, width) >= 0)
      return false;
    swap->from_size = write_signed(swap->from, with_sign(from, width));
    swap->to_size = write_signed(swap->to, with_sign(to, width));
  } else {
    if (from < 10 && to < 10)
      return false;
    uint8_t ten = spelling == 2 ? 'a' : 'A';
    swap->from_size = write_digits(swap->from, from, 16, ten, 1);
    swap->to_size = write_digits(swap->to, to, 16, ten, swap->from_size);
  }
  swap->removed = swap->from_size;
  return true;
}

// A string replaces the other, or is written over it with its NUL. A needle is inserted.
static bool spell_buffers(struct swap *swap, const struct comparison *c, uint32_t side,
                          uint32_t spelling) {
  struct bytes from = c->buffers[side], to = c->buffers[!side];
  if (spelling > (c->kind == COMPARED_STRINGS) || !to.size)
    return false;
  swap->fit = SWAP_LOOSE;
  swap->from_size = from.size;
  swap->to_size = to.size + spelling;
  bytes_move(swap->from, from.data, from.size);
  bytes_move(swap->to, to.data, to.size);
  swap->to[to.size] = 0;
  swap->removed = spelling ? swap->to_size : from.size;
  if (c->kind == COMPARED_SEARCH && !side)
    swap->removed = 0;
  return true;
}

bool swap_spell(struct swap *swap, const struct comparison *c, uint32_t side, uint32_t spelling,
                int nudge) {
  if (has_buffers(c))
    return spell_buffers(swap, c, side, spelling);
  uint64_t from = low_bytes(c->integers[side], c->width);
  uint64_t to = low_bytes(c->integers[!side] + (uint64_t)nudge, c->width);
  if (spelling < FIRST_TEXT_SPELLING)
    return spell_binary(swap, from, to, c->width, spelling);
  return spell_text(swap, from, to, c->width, spelling - FIRST_TEXT_SPELLING);
}

static bool matches_loosely(const struct swap *swap, struct bytes input, uint32_t at) {
  uint32_t size = min_u32(swap->from_size, input.size - at);
  for (uint32_t i = 0; i < size; i++)
    if (lower_case(input.data[at + i]) != lower_case(swap->from[i]))
      return false;
  for (uint32_t i = size; i < swap->from_size; i++)
    if (swap->from[i])
      return false; // only a zeroed buffer explains bytes past the end
  return true;
}

uint32_t swap_find(const struct swap *swap, struct bytes input, uint32_t start) {
  if (!swap->from_size)
    return start <= input.size ? start : NOWHERE;
  if (swap->fit != SWAP_LOOSE) {
    for (uint32_t at = start; (at = bytes_find(input, at, swap->from[0], 0)) < input.size; at++)
      if (swap->from_size <= input.size - at &&
          bytes_equal(input.data + at, swap->from, swap->from_size))
        return at;
    return NOWHERE;
  }
  for (uint32_t at = start; at <= input.size; at++)
    if (matches_loosely(swap, input, at = bytes_find(input, at, swap->from[0], CASE_BIT)))
      return at;
  return NOWHERE;
}

uint32_t swap_find_around(const struct swap *swap, struct bytes input, uint32_t start) {
  uint32_t at = swap_find(swap, input, start);
  return at == NOWHERE && start ? swap_find(swap, input, 0) : at;
}

bool swap_apply(const struct swap *swap, struct mutation *m, uint32_t at) {
  uint32_t removed = min_u32(swap->removed, m->size - at);
  while (swap->fit == SWAP_NUMBER && removed < swap->to_size && at && m->data[at - 1] == '0')
    at--, removed++;
  return replace_span(m, at, removed, (struct bytes){swap->to, swap->to_size});
}
