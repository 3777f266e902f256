// This file runs programs that take input after input in a loop of their own, with __AFL_LOOP.
#pragma once

#include "forkserver/server.h"

// This makes this child one that stays for many runs, and sets up its first.
void afl_loop_begin(struct server *server);

// This ends the last turn's run, if there was one. It returns whether the loop is to go on.
bool afl_loop_next(struct server *server, uint32_t most_runs);
