// Sets aside inputs that took a path not seen before, for the worker to replay on sanitized twins.
// A path is the set of edges that a run took.
#pragma once

#include "engine/engine.h"

static inline bool paths_are_wanted(const struct kraken_channel *channel) {
  return channel->tally.path_count < channel->batch.path_quota;
}

// Looks at the run that has just ended, and is not yet collected.
void paths_consider(struct engine *engine, bool hot_only);
