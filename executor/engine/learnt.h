// What the search has learnt about a target outlasts the engine. After each batch it is copied to
// the channel, and the worker hands those bytes to the next engine that fuzzes the same build.
#pragma once

#include "engine/search.h"

// This copies what the search has learnt to the channel.
void learnt_save(const struct search *search, struct kraken_channel *channel);

// This takes over what the channel holds, if an engine like this one has saved it. It trusts no
// count there.
void learnt_load(struct search *search, const struct kraken_channel *channel);
