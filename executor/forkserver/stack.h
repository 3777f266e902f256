// Records where a run is, from inside a signal handler.
#pragma once

#include "forkserver/server.h"

// Fills in the evidence's frames, from the code that the signal interrupted outwards: through so
// many handlers, ours included.
void stack_record(struct server *server, uint32_t handlers);

// To find the loop that a run is stuck in: record the stack, mark it, let the run go on a while,
// and see which is the outermost function on it that has taken an edge.
void stack_mark(struct server *server);
void stack_find_loop(struct server *server);
