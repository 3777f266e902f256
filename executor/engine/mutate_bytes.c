// These mutators know nothing of the input's format.
#include "engine/mutate.h"

enum { LARGEST_STEP = 35 }; // of an addition; AFL's value

static uint8_t pick_byte(struct mutation *m) {
  uint64_t random = rng_next(m->rng);
  if (random & 256)
    return (uint8_t)random;
  return (uint8_t)(' ' + rng_below(m->rng, '~' - ' ' + 1));
}

// This returns 1, 2, 4 or 8, and at most the input's size, which must not be 0.
static uint32_t pick_width(struct mutation *m) {
  static const uint8_t widths[] = {1, 1, 1, 2, 2, 4, 4, 8};
  uint32_t width = widths[rng_below(m->rng, COUNT_OF(widths))];
  while (width > m->size)
    width /= 2;
  return width;
}

static uint32_t pick_start(struct mutation *m, uint32_t within, uint32_t size) {
  return rng_below(m->rng, within - size + 1);
}

// This flips one bit.
bool mutate_flip_bit(struct mutation *m) {
  if (!m->size)
    return false;
  uint32_t bit = rng_below(m->rng, m->size * 8);
  m->data[bit / 8] ^= 1U << bit % 8;
  return true;
}

// This overwrites one byte.
bool mutate_set_byte(struct mutation *m) {
  if (!m->size)
    return false;
  uint32_t at = rng_below(m->rng, m->size);
  m->data[at] = pick_byte(m);
  return true;
}

// This writes a small number, or one next to a power of two, of either sign.
bool mutate_set_boundary(struct mutation *m) {
  if (!m->size)
    return false;
  uint32_t width = pick_width(m);
  uint64_t value = rng_below(m->rng, 17);
  if (rng_one_in(m->rng, 2))
    value = ((uint64_t)1 << rng_below(m->rng, width * 8)) + value % 3 - 1;
  if (rng_one_in(m->rng, 4))
    value = -value;
  uint32_t at = pick_start(m, m->size, width);
  store_integer(m->data + at, value, width, rng_one_in(m->rng, 2));
  return true;
}

// This adds a small number to an integer, or subtracts it, in either byte order.
bool mutate_add_to_integer(struct mutation *m) {
  if (!m->size)
    return false;
  uint32_t width = pick_width(m);
  uint8_t *at = m->data + pick_start(m, m->size, width);
  bool big_endian = rng_one_in(m->rng, 2);
  uint64_t step = 1 + rng_below(m->rng, rng_one_in(m->rng, 2) ? 4 : LARGEST_STEP);
  uint64_t value = load_integer(at, width, big_endian);
  store_integer(at, rng_one_in(m->rng, 2) ? value + step : value - step, width, big_endian);
  return true;
}

// This inserts one byte.
bool mutate_insert_byte(struct mutation *m) {
  uint8_t byte = pick_byte(m);
  return replace_span(m, rng_below(m->rng, m->size + 1), 0, (struct bytes){&byte, 1});
}

// This inserts many copies of one byte.
bool mutate_insert_run(struct mutation *m) {
  if (m->size == m->capacity)
    return false;
  uint32_t size = pick_length(m, m->capacity - m->size);
  uint32_t at = rng_below(m->rng, m->size + 1);
  uint8_t byte = at < m->size && rng_one_in(m->rng, 2) ? m->data[at] : pick_byte(m);
  resize_span(m, at, 0, size);
  bytes_fill(m->data + at, rng_one_in(m->rng, 8) ? 0 : byte, size);
  return true;
}

// This erases a block.
bool mutate_erase_block(struct mutation *m) {
  if (!m->size)
    return false;
  uint32_t size = pick_length(m, m->size);
  return resize_span(m, pick_start(m, m->size, size), size, 0);
}

// This inserts a copy of a block of the input.
bool mutate_clone_block(struct mutation *m) {
  if (!m->size)
    return false;
  uint32_t size = pick_length(m, m->size);
  uint32_t from = pick_start(m, m->size, size);
  return insert_copy(m, rng_below(m->rng, m->size + 1), from, size);
}

// This overwrites a block of the input with another.
bool mutate_copy_block(struct mutation *m) {
  if (m->size < 2)
    return false;
  uint32_t size = pick_length(m, m->size - 1);
  uint32_t from = pick_start(m, m->size, size);
  bytes_move(m->data + pick_start(m, m->size, size), m->data + from, size);
  return true;
}

// This repeats a short block many times, to reach the limits that parsers set on depth and length.
bool mutate_repeat_block(struct mutation *m) {
  if (!m->size)
    return false;
  uint32_t size = 1 + rng_below(m->rng, min_u32(m->size, 2U << rng_below(m->rng, 4)));
  uint32_t from = pick_start(m, m->size, size);
  uint32_t room = (m->capacity - m->size) / size;
  if (!room)
    return false;
  uint32_t added = size * pick_length(m, room);
  resize_span(m, from + size, 0, added);
  for (uint32_t done = 0; done < added; done += done + size)
    bytes_move(m->data + from + size + done, m->data + from, min_u32(done + size, added - done));
  return true;
}

static bool insert_somewhere(struct mutation *m, struct bytes block) {
  return block.size && replace_span(m, rng_below(m->rng, m->size + 1), 0, block);
}

static bool overwrite_somewhere(struct mutation *m, struct bytes block) {
  return block.size && block.size <= m->size &&
         replace_span(m, pick_start(m, m->size, block.size), block.size, block);
}

// This inserts a token.
bool mutate_insert_token(struct mutation *m) { return insert_somewhere(m, pick_token(m)); }

// This overwrites a part of the input with a token.
bool mutate_overwrite_token(struct mutation *m) { return overwrite_somewhere(m, pick_token(m)); }

static struct bytes pick_splice_block(struct mutation *m) {
  struct bytes source = pick_splice_source(m);
  if (!source.size)
    return source;
  uint32_t size = pick_length(m, source.size);
  return (struct bytes){source.data + pick_start(m, source.size, size), size};
}

// This inserts a block of another input.
bool mutate_splice_insert(struct mutation *m) { return insert_somewhere(m, pick_splice_block(m)); }

// This overwrites a part of the input with a block of another input.
bool mutate_splice_overwrite(struct mutation *m) {
  return overwrite_somewhere(m, pick_splice_block(m));
}

// This replaces the input's end with another input's. It often cuts both at the same offset, which
// suits formats with a fixed layout.
bool mutate_splice_tail(struct mutation *m) {
  struct bytes source = pick_splice_source(m);
  if (!source.size)
    return false;
  uint32_t at = rng_below(m->rng, m->size + 1);
  uint32_t from = at < source.size && rng_one_in(m->rng, 2) ? at : rng_below(m->rng, source.size);
  return replace_span(m, at, m->size - at, (struct bytes){source.data + from, source.size - from});
}
