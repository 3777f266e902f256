// Calls into a libFuzzer-style harness.
#pragma once

#include "forkserver/server.h"

// In the forkserver. If children could not inherit the result, it asks for a late set-up and exits.
void harness_set_up(struct server *server);

// In a child that has its first run in hand, if the set-up is late.
void harness_set_up_late(struct server *server);

// Tests or mutates the run's input. Returns -1 if the harness rejects it.
int harness_call(struct server *server, const struct run *run);
