#include "engine/paths.h"

enum { PATHS_REMEMBERED = sizeof((struct paths){0}.seen) * 8 / 4 };

void paths_consider(struct engine *engine, bool hot_only) {
  struct kraken_channel *channel = engine->executor.channel;
  struct paths *paths = &engine->paths;
  struct bytes input = engine->executor.run.input;
  uint64_t hash = coverage_path(&engine->coverage, hot_only);
  uint8_t *seen = &paths->seen[(hash >> 3) % sizeof paths->seen], bit = 1U << (hash & 7);
  uint32_t index = channel->tally.path_count % KRAKEN_MAX_JOBS;
  uint32_t start = index ? channel->path_ends[index - 1] : 0;
  if (*seen & bit || start > KRAKEN_INBOX_BYTES - input.size)
    return;
  // In a crowded table, new paths would pass for old ones.
  if (++paths->count % PATHS_REMEMBERED == 0)
    bytes_fill(paths->seen, 0, sizeof paths->seen);
  *seen |= bit;
  bytes_move(channel->inbox + start, input.data, input.size);
  channel->path_ends[index] = start + input.size;
  channel->tally.path_count++;
}
