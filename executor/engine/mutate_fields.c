// Operators that know what an input's bytes are for: lengths, and operands of comparisons.
#include "engine/mutate.h"
#include "engine/swaps.h"

enum {
  // Length fields are looked for this far before an edit, and in the input's header.
  FIELD_REACH = 192,
  HEADER_BYTES = 32,
  UNCOUNTED_BYTES = 4, // such as a tag, between a length and what it measures
};

struct edit {
  uint32_t at, removed, added;
};

// Changes an integer at `at` if it could be the length of a block that the edit lies in.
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

// Inserts or erases bytes, and keeps the length fields of the blocks around them right.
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
  struct bytes donor = pick_donor(m);
  if (edit.added && edit.added <= donor.size && rng_one_in(m->rng, 2))
    bytes_move(m->data + edit.at, donor.data + rng_below(m->rng, donor.size - edit.added + 1),
               edit.added);
  else
    bytes_fill(m->data + edit.at, (uint8_t)rng_below(m->rng, 2U << rng_below(m->rng, 8)),
               edit.added);
  return true;
}

// The log may be that of another input, which is often much like this one.
static bool pick_swap(struct mutation *m, struct swap *swap) {
  if (!m->log->count)
    return false;
  struct comparison c = m->log->items[rng_below(m->rng, m->log->count)];
  if (c.kind == COMPARED_CASES)
    c = case_of(&c, rng_below(m->rng, case_count(&c)));
  if (came_out_equal(&c))
    return false;
  uint32_t side = is_two_sided(&c) && rng_one_in(m->rng, 2);
  int nudge = rng_one_in(m->rng, 4) ? (int)rng_below(m->rng, 3) - 1 : 0;
  for (uint32_t spelling = has_buffers(&c) ? 0 : rng_below(m->rng, SPELLINGS); spelling < SPELLINGS;
       spelling++)
    if (swap_spell(swap, &c, side, spelling, nudge))
      return true;
  return false;
}

bool mutate_swap_operand(struct mutation *m) {
  struct swap swap;
  for (int tries = 0; tries < 8; tries++) {
    if (!pick_swap(m, &swap))
      continue;
    uint32_t at = swap_find_around(&swap, mutation_input(m), rng_below(m->rng, m->size));
    if (at != NOWHERE)
      return swap_apply(&swap, m, at);
  }
  return false;
}

// For an operand that the input does not yet have any say in, as when atoi() finds no digits.
bool mutate_plant_operand(struct mutation *m) {
  struct swap swap;
  for (int tries = 0; tries < 8; tries++)
    if (pick_swap(m, &swap) && swap.to_size > 1) {
      swap.removed = rng_one_in(m->rng, 2) ? 0 : swap.to_size;
      return swap_apply(&swap, m, rng_below(m->rng, m->size + 1));
    }
  return false;
}
