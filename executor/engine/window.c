#include "engine/window.h"

#include "engine/judge.h"

enum { LEAST_LINES = 2048 }; // scanning fewer takes less than a microsecond or two

bool window_open(struct engine *engine) {
  if (engine->coverage.line_count < LEAST_LINES || engine->search.without & KRAKEN_SKIMMING)
    return false;
  struct window *window = &engine->search.window;
  window->count = window->pool_size = 0;
  window->limit = 1; // the first run shows most of the lines
  coverage_cool(&engine->coverage);
  return true;
}

static uint32_t empty(struct window *window) {
  uint32_t count = window->count;
  window->count = window->pool_size = 0;
  window->limit = COUNT_OF(window->items);
  return count;
}

uint32_t window_sweep(struct engine *engine) {
  struct features *found = &engine->all;
  coverage_collect_all(&engine->coverage, found);
  coverage_warm(&engine->coverage, found);
  uint32_t count = empty(&engine->search.window);
  for (uint32_t i = 0; i < found->count; i++)
    if (!engine->executor.channel->seen[feature_edge(found->items[i])])
      return count;
  return 0;
}

uint32_t window_skim(struct engine *engine, struct bytes input, const struct recipe *recipe) {
  struct window *window = &engine->search.window;
  bool has_news = skim(engine, input);
  if (engine->executor.outcome >= KRAKEN_CRASHED)
    return empty(window); // dealing with the fault has wiped the others' traces

  uint8_t *copy = window->pool + window->pool_size;
  bytes_move(copy, input.data, input.size);
  window->pool_size += input.size;
  window->items[window->count++] = (struct skimmed){{copy, input.size}, *recipe};
  if (!has_news && window->count < window->limit && window->pool_size < KRAKEN_MAX_INPUT)
    return 0;
  uint32_t last = window->count - 1, suspects = window_sweep(engine);
  if (suspects || !has_news)
    return suspects;
  window->items[0] = window->items[last];
  return 1;
}
