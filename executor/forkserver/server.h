// The forkserver: the target's pristine process, which never runs an input itself.
#pragma once

#include "engine/engine.h"
#include "forkserver/images.h"
#include "runtime/abi.h"

#include <sys/types.h>

// The engine's memory. It takes the arena's place once that is mapped.
enum { FD_ENGINE = KRAKEN_FD_ARENA };

// Private to each process, unlike the engine and the channel that it points to.
struct server {
  struct engine *engine;
  struct kraken_channel *channel;
  struct images images;
  const struct kraken_harness *harness;
  bool loops;       // the program takes its inputs in a loop of its own
  bool is_stranger; // our compilers did not build it
  bool is_in_run;   // this process runs inputs, or one that does has started it
  struct rewinder *rewinder;
  void (*reset_pins)(void);
  // If set, it takes a run that has hit a familiar crash back to the runner, to spare a fork.
  void (*survive)(struct server *server);
  pid_t child; // one that is stopped between batches, or 0
};

// A runner works through one batch. It returns true in a process that must go on to run main().
typedef bool runner(struct server *server);
runner run_batch_in_harness, run_batch_by_forking, run_batch_by_rewinding;

// Makes the engine's current run in a new child, and gives its wait status. Returns as a runner
// does.
bool run_in_fork(struct server *server, int *status);

// Returns why this target cannot be rewound, if that is plain from the start.
enum kraken_fallback rewind_prepare(struct server *server);

// Maps the channel and the arena, and starts the engine.
void server_attach(struct server *server);
void *server_map(int descriptor, int protection);

// Tells the host that the last batch is done, and begins the next.
void server_await_batch(struct server *server);

// Answers the host's requests. Returns only in a process that must run main().
void server_serve(struct server *server);

// Starts a child that dies with the forkserver and is watched by the host.
pid_t server_fork(struct server *server);

// Whether this is the process that was given the input, and not one that it has started.
bool server_is_run_process(const struct server *server);

// Waits until the child ends or stops, and returns its status.
int server_wait(pid_t child, int options);

// Begins the current run in a process that is there for it alone. Returns if main() is to run.
void server_enter_run(struct server *server);

// Returns a flag that reads as false in any process that the target forks from this one.
volatile bool *server_mark_process(void);

uint32_t server_count_threads(void);

// A pipe would wake the host at each write.
void server_silence_stderr(void);

// Says what failed, with errno's text, on the target's stderr.
_Noreturn void server_fail(const char *what);
