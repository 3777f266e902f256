// The forkserver: the target's pristine process, which never runs an input itself.
#pragma once

#include "engine/engine.h"
#include "forkserver/images.h"
#include "runtime/abi.h"

#include <sys/types.h>

// Private to each process, unlike the engine and the channel that it points to.
struct server {
  struct engine *engine;
  struct kraken_channel *channel;
  struct images images;
  const struct kraken_harness *harness;
  pid_t pid;
  pid_t child; // one that is stopped between batches, or 0
};

// A runner works through one batch. It returns true in a process that must go on to run main().
typedef bool runner(struct server *server);
runner run_batch_in_harness, run_batch_by_forking;

// Answers the host's requests. Returns only in a process that must run main().
void server_serve(struct server *server);

// Starts a child that dies with the forkserver and is watched by the host.
pid_t server_fork(struct server *server);

// Waits until the child ends or stops, and returns its status.
int server_wait(pid_t child, int options);

// Says how the run went that a child with this wait status had in hand.
enum kraken_outcome server_outcome(struct server *server, int status);

// Puts an input where a program reads it: in the file behind `@@` or stdin.
void server_deliver(struct server *server, struct bytes input);

// Says what failed, with errno's text, on the target's stderr.
_Noreturn void server_fail(const char *what);
