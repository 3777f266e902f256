// A probe runs an input once and reports all that it saw, so that the worker can discover options.
#pragma once

#include "engine/evaluate.h"

// This appends a pair of strings to the channel's `strings`, if there is room. Each is cut to 255
// bytes. `kind` is an `enum kraken_string_kind`.
void probe_report(struct kraken_channel *channel, uint8_t kind, struct bytes one,
                  struct bytes other);

// This runs an input, and saves it as a find whether or not it is new. If it is the batch's only
// input, the strings that the target compared are reported too.
void probe_input(struct evaluator *evaluator, struct bytes input);
