#include "engine/colour.h"

#include "engine/execute.h"
#include "engine/judge.h"
#include "engine/text.h"

enum { MOST_RUNS = 96 };

struct range {
  uint32_t start, size;
};

// Digits stay digits and letters stay letters, so that text still parses.
static uint8_t recolour(uint8_t byte, struct rng *rng) {
  if (is_digit(byte))
    return (uint8_t)('1' + rng_below(rng, 9));
  if (is_letter(byte))
    return (uint8_t)(('A' | (byte & CASE_BIT)) + rng_below(rng, lower_case(byte) <= 'f' ? 6 : 26));
  return (uint8_t)(1 + rng_below(rng, UINT8_MAX));
}

struct bytes colour(struct engine *engine, struct bytes seed) {
  uint8_t *data = engine->search.coloured;
  struct bytes coloured = {data, seed.size};
  bytes_move(data, seed.data, seed.size);
  if (must_stop(&engine->executor))
    return coloured;
  uint64_t path = path_of(engine, seed);
  struct range queue[2 * MOST_RUNS + 1] = {{0, seed.size}};
  for (uint32_t next = 0, end = 1; next < min_u32(end, MOST_RUNS) && !must_stop(&engine->executor);
       next++) {
    struct range range = queue[next];
    for (uint32_t i = range.start; i < range.start + range.size; i++)
      data[i] = recolour(data[i], &engine->rng);
    if (path_of(engine, coloured) == path)
      continue;
    bytes_move(data + range.start, seed.data + range.start, range.size);
    if (range.size > 1) {
      queue[end++] = (struct range){range.start, range.size / 2};
      queue[end++] = (struct range){range.start + range.size / 2, range.size - range.size / 2};
    }
  }
  return coloured;
}
