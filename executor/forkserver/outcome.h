// Decides how a run went.
#pragma once

#include "forkserver/server.h"

enum { EXIT_REJECTED = 119 }; // from a process whose harness returned -1

// For a run whose process has ended with this wait status.
enum kraken_outcome outcome_of_process(struct server *server, int status);

// For a run that is known to have exited, with neither a crash nor the host's signal.
enum kraken_outcome outcome_of_exit(struct server *server, int status);

// See the next function.
bool outcome_settle(struct server *server);

// For a run that has returned in a process that lives on: whether a thread or child of it crashed.
static inline bool outcome_is_crash_elsewhere(struct server *server) {
  const struct engine *engine = server->engine;
  return (engine->handled.signal | engine->children.count | engine->evidence.signal) &&
         outcome_settle(server);
}
