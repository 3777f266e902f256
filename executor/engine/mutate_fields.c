// These mutators know what an input's bytes are for: lengths, and operands of comparisons.
#include "engine/cmp_encode.h"
#include "engine/mutate.h"

enum {
  // Length fields are looked for this far before an edit, and in the input's header.
  FIELD_REACH = 192,
  HEADER_BYTES = 32,
  UNCOUNTED_BYTES = 4, // such as a tag, between a length and what it measures
};

// An edit says how many bytes were removed and added at one offset.
struct edit {
  uint32_t at, removed, added;
};

// This changes an integer at `at` if it could be the length of a block that the edit lies in.
static bool follow_edit(struct mutation *m, struct edit edit, uint32_t at, uint32_t width,
                        bool big_endian) {
  if (at + width > edit.at)
    return false;
  uint64_t length = load_integer(m->data + at, width, big_endian), end = at + width + length;
  if (!length || length < edit.removed || at + length > m->size ||
      end + UNCOUNTED_BYTES < edit.at + edit.removed)
    return false;
  // Many a single byte passes by chance.
  if (width == 1 && end != m->size && !rng_one_in(m->rng, 4))
    return false;
  store_integer(m->data + at, length + edit.added - edit.removed, width, big_endian);
  return true;
}

static bool follow_everywhere(struct mutation *m, struct edit edit) {
  bool any = false;
  for (uint32_t at = 0; at < edit.at; at++) {
    if (at >= HEADER_BYTES && at + FIELD_REACH < edit.at)
      at = edit.at - FIELD_REACH;
    // Short blocks' lengths are the ones with a zero in them.
    bool wide = at + 1 < edit.at && (m->data[at] < 16 || m->data[at + 1] < 16);
    for (uint32_t width = wide ? 4 : 1; width; width /= 2)
      if (follow_edit(m, edit, at, width, false) ||
          (width > 1 && follow_edit(m, edit, at, width, true))) {
        any = true;
        at += width - 1;
        break;
      }
  }
  return any;
}

// This inserts or erases bytes, and keeps the length fields of the blocks around them right.
bool mutate_resize_field(struct mutation *m) {
  struct edit edit = {.at = rng_below(m->rng, m->size + 1)};
  bool grow = !rng_one_in(m->rng, 3);
  uint32_t room = grow ? m->capacity - m->size : m->size - edit.at;
  if (!room)
    return false;
  *(grow ? &edit.added : &edit.removed) = pick_length(m, room);
  if (!follow_everywhere(m, edit))
    return false;
  resize_span(m, edit.at, edit.removed, edit.added);
  struct bytes source = pick_splice_source(m);
  if (edit.added && edit.added <= source.size && rng_one_in(m->rng, 2))
    bytes_move(m->data + edit.at, source.data + rng_below(m->rng, source.size - edit.added + 1),
               edit.added);
  else
    bytes_fill(m->data + edit.at, (uint8_t)rng_below(m->rng, 2U << rng_below(m->rng, 8)),
               edit.added);
  return true;
}

// The log may be that of another input, which is often much like this one.
static bool pick_substitution(struct mutation *m, struct substitution *substitution) {
  if (!m->log->count)
    return false;
  struct comparison c = m->log->items[rng_below(m->rng, m->log->count)];
  if (c.kind == COMPARED_CASES)
    c = case_of(&c, rng_below(m->rng, case_count(&c)));
  if (came_out_equal(&c))
    return false;
  uint32_t side = is_two_sided(&c) && rng_one_in(m->rng, 2);
  int delta = rng_one_in(m->rng, 4) ? (int)rng_below(m->rng, 3) - 1 : 0;
  for (uint32_t encoding = has_buffers(&c) ? 0 : rng_below(m->rng, ENCODINGS); encoding < ENCODINGS;
       encoding++)
    if (substitution_encode(substitution, &c, side, encoding, delta))
      return true;
  return false;
}

// This finds one operand of a logged comparison in the input, and writes the other in its place.
bool mutate_replace_operand(struct mutation *m) {
  struct substitution substitution;
  for (int tries = 0; tries < 8; tries++) {
    if (!pick_substitution(m, &substitution))
      continue;
    uint32_t at =
        substitution_find_around(&substitution, mutation_input(m), rng_below(m->rng, m->size));
    if (at != NOWHERE)
      return substitution_apply(&substitution, m, at);
  }
  return false;
}

// This writes an operand of a logged comparison at a random place. That helps where the input does
// not yet affect the comparison, as when atoi() finds no digits.
bool mutate_insert_operand(struct mutation *m) {
  struct substitution substitution;
  for (int tries = 0; tries < 8; tries++)
    if (pick_substitution(m, &substitution) && substitution.to_size > 1) {
      substitution.removed = rng_one_in(m->rng, 2) ? 0 : substitution.to_size;
      return substitution_apply(&substitution, m, rng_below(m->rng, m->size + 1));
    }
  return false;
}
