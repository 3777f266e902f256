// This file decides how a run went.
#pragma once

#include "forkserver/server.h"

enum { EXIT_REJECTED = 119 }; // from a process whose harness returned -1

// This returns the outcome of a run whose process has ended with this wait status.
enum kraken_outcome outcome_of_process(struct server *server, int status);

// This returns the outcome of a run that exited, with neither a crash nor the host's signal.
enum kraken_outcome outcome_of_exit(struct server *server, int status);

// This waits briefly for the run's children, and returns whether a crash has been recorded.
bool outcome_await_children(struct server *server);

// This returns whether a thread or child crashed, in a run that has returned in a live process.
static inline bool outcome_is_crash_elsewhere(struct server *server) {
  const struct engine *engine = server->engine;
  return (engine->crash.handled.signal | engine->crash.children.count |
          engine->crash.info.signal) &&
         outcome_await_children(server);
}

// This clears the bytes of AFL++'s map that are not coverage, if the program has such a map.
void outcome_trim_afl_map(struct server *server);
