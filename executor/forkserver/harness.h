// This file makes the calls into a libFuzzer-style harness.
#pragma once

#include "forkserver/server.h"

// The forkserver calls this to initialise the harness. If children could not inherit the result, it
// asks for a late set-up and exits.
void harness_set_up(struct server *server);

// A child calls this before its first run. It initialises the harness, if the set-up is late.
void harness_set_up_late(struct server *server);

// This tests the delivered input, or mutates the run's. It returns -1 if the harness rejects it.
int harness_call(struct server *server, const struct run *run);
