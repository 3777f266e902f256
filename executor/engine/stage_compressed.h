// The compressed stage fuzzes what a compressed part of the input holds. A change to the compressed
// bytes themselves seldom leaves a stream that the target can decode.
#pragma once

#include "engine/piece_search.h"

// This is what the stage remembers from job to job.
struct compressed {
  struct compressed_part part;
  struct piece_search search;
};

// This stage applies to a share of the jobs whose input has such a part.
bool stage_compressed(struct compressed *state, const struct job *job);
