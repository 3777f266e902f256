// This file copies inputs with new paths into the channel.
#include "engine/sanitizer_queue.h"

enum { PATHS_REMEMBERED = sizeof((struct sanitizer_queue){0}.seen) * 8 / 4 };

bool sanitizer_queue_add(struct kraken_channel *channel, struct bytes input) {
  uint32_t index = channel->stats.path_count % KRAKEN_MAX_JOBS;
  uint32_t start = index ? channel->path_ends[index - 1] : 0;
  if (sanitizer_queue_is_full(channel) || start > KRAKEN_INPUTS_BYTES - input.size)
    return false;
  bytes_move(channel->inputs + start, input.data, input.size);
  channel->path_ends[index] = start + input.size;
  channel->stats.path_count++;
  return true;
}

void sanitizer_queue_offer(struct sanitizer_queue *queue, struct kraken_channel *channel,
                           struct bytes input, uint64_t hash) {
  uint8_t *seen = &queue->seen[(hash >> 3) % sizeof queue->seen], bit = 1U << (hash & 7);
  if (*seen & bit || !sanitizer_queue_add(channel, input))
    return;
  // In a crowded table, new paths would pass for old ones.
  if (++queue->count % PATHS_REMEMBERED == 0)
    bytes_fill(queue->seen, 0, sizeof queue->seen);
  *seen |= bit;
}
