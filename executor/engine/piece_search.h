// A piece search fuzzes one piece of an input, such as an option's value, as if it were the whole.
#pragma once

#include "engine/stage_cmplog.h"
#include "engine/stage_havoc.h"

// Each kind of piece is unlike the input file, so the search learns about each separately.
struct piece_search {
  struct mutator_weights weights;
  struct time_share time_share;
  struct cmplog cmplog;
  struct havoc havoc;
};

// This sets up a zeroed search.
void piece_search_init(struct piece_search *search, uint32_t without);

// This spends a job whose input is only the piece. The dispatcher puts the rest around it.
void piece_search_run(struct piece_search *search, struct job job);
