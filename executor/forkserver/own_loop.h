// Programs that take input after input in a loop of their own, with __AFL_LOOP.
#pragma once

#include "forkserver/server.h"

// Makes this child one that stays for many runs, and sets up its first.
void own_loop_begin(struct server *server);

// Ends the last turn's run, if there was one. Returns whether the loop is to go on.
bool own_loop_next(struct server *server, uint32_t most_runs);
