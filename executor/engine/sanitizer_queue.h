// This file queues inputs that took a new path, for the worker to replay on sanitized builds.
// A path is the set of edges that a run took.
#pragma once

#include "engine/bytes.h"
#include "protocol.h"

// The queue remembers the paths that it has seen. The inputs themselves go into the channel.
struct sanitizer_queue {
  uint64_t count;
  uint8_t seen[1 << 20]; // a bit for each hash of a path
};

// This returns whether the worker wants more inputs from this batch.
static inline bool sanitizer_queue_has_room(const struct kraken_channel *channel) {
  return channel->stats.path_count < channel->batch.path_quota;
}

// This returns whether the channel can hold no more inputs.
static inline bool sanitizer_queue_is_full(const struct kraken_channel *channel) {
  return channel->stats.path_count >= KRAKEN_MAX_JOBS;
}

// This queues an input, even beyond what the worker wants. It returns false if there is no room.
bool sanitizer_queue_add(struct kraken_channel *channel, struct bytes input);

// This queues the input unless its path, which has this hash, has been seen.
void sanitizer_queue_offer(struct sanitizer_queue *queue, struct kraken_channel *channel,
                           struct bytes input, uint64_t hash);
