// Decides what an input is worth, and puts finds in the outbox.
#pragma once

#include "engine/engine.h"

enum worth {
  WORTH_NOTHING,
  WORTH_BUCKET, // took a known edge a new number of times
  WORTH_EDGE,   // took a new edge
};

// Runs the input, and reports it if it is a find or an unseen fault.
enum worth judge(struct engine *engine, struct run run);
