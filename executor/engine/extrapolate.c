// This file tells what kind of change was made, and scales it.
#include "engine/extrapolate.h"

#include "engine/text.h"

enum { WIDEST_FIELD = 4, MOST_DIGITS = 18 };

struct change change_between(struct bytes before, struct bytes after) {
  uint32_t common = min_u32(before.size, after.size), start = 0, end = 0;
  while (start < common && before.data[start] == after.data[start])
    start++;
  while (start + end < common &&
         before.data[before.size - 1 - end] == after.data[after.size - 1 - end])
    end++;
  return (struct change){before, after, start, before.size - start - end, after.size - start - end};
}

// This reads the digits from `start` on, and moves `end` past them.
static uint64_t read_decimal(struct bytes text, uint32_t start, uint32_t *end) {
  uint64_t value = 0;
  for (*end = start; *end < min_u32(text.size, start + MOST_DIGITS) && is_digit(text.data[*end]);)
    value = 10 * value + text.data[(*end)++] - '0';
  return value;
}

static bool scale_decimal(struct mutation *m, const struct change *change, int64_t times) {
  uint32_t start = change->at, old_end, new_end;
  while (start && is_digit(change->before.data[start - 1]))
    start--;
  uint64_t old = read_decimal(change->before, start, &old_end);
  uint64_t step = read_decimal(change->after, start, &new_end) - old;
  if (old_end == start || new_end == start || old_end < change->at + change->removed ||
      new_end < change->at + change->added)
    return false;
  uint8_t text[LONGEST_NUMBER];
  uint32_t size = write_signed(text, (int64_t)(old + step * (uint64_t)times));
  return replace_span(m, start, old_end - start, (struct bytes){text, size});
}

// The byte order is a guess. It says which way a carry goes. If the integer is a length, then more
// bytes must follow it, so those are sometimes added.
static bool scale_integer(struct mutation *m, const struct change *change, int64_t times) {
  bool big_endian = rng_one_in(m->rng, 2);
  uint32_t end = change->at + change->added;
  uint32_t width = max_u32(change->added, rng_one_in(m->rng, 2) ? 2 : WIDEST_FIELD);
  width = min_u32(width, big_endian ? end : m->size - change->at);
  uint32_t at = big_endian ? end - width : change->at;
  uint64_t old = load_integer(change->before.data + at, width, big_endian);
  uint64_t amount = (load_integer(change->after.data + at, width, big_endian) - old) * times;
  store_integer(m->data + at, old + amount, width, big_endian);
  uint64_t block_end = at + width + old;
  if (old < m->size && amount <= m->capacity - m->size && rng_one_in(m->rng, 2)) {
    at = min_u32(m->size, (uint32_t)block_end);
    resize_span(m, at, 0, (uint32_t)amount);
    bytes_fill(m->data + at, m->data[at - 1], amount);
  }
  return true;
}

static bool scale_block(struct mutation *m, const struct change *change, int64_t times) {
  uint32_t size = change->added + change->removed;
  const uint8_t *block = (change->added ? change->after : change->before).data + change->at;
  if (times > KRAKEN_MAX_INPUT || times < -KRAKEN_MAX_INPUT)
    return false;
  int64_t growth = times * ((int64_t)change->added - change->removed);
  if (growth > m->capacity - m->size || -growth > m->size)
    return false;
  if (growth < 0) // A change is taken to be as late as it could be, so this erases before it.
    return resize_span(m, max_u32(change->at + change->removed, -growth) + growth, -growth, 0);
  resize_span(m, change->at, 0, (uint32_t)growth);
  for (uint32_t done = 0; done < growth; done += size)
    bytes_move(m->data + change->at + done, block, size);
  return true;
}

bool extrapolate(struct mutation *m, const struct change *change, int64_t times) {
  mutation_reset(m, change->before);
  if (!change->added && !change->removed)
    return false;
  if (!rng_one_in(m->rng, 4) && scale_decimal(m, change, times))
    return true;
  if (!change->added || !change->removed)
    return scale_block(m, change, times);
  return change->added == change->removed && change->added <= sizeof(uint64_t) &&
         scale_integer(m, change, times);
}
