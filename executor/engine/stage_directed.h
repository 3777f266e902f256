// The directed stage works on the comparisons in a diff's changed lines, and ignores all others.
//
// The worker chooses the inputs, and lists the sites of those comparisons in the channel.
#pragma once

#include "engine/stage_cmplog.h"
#include "engine/stage_value_profile.h"

// The stage has its own CmpLog and value profile, so that its work is not diluted by theirs.
struct directed {
  uint32_t site_count; // how many of the channel's sites have been marked
  struct cmplog cmplog;
  struct value_profile value_profile;
};

// This stage applies to a part of the jobs in a directed batch. The others go on to havoc.
bool stage_directed(struct directed *state, const struct job *job);
