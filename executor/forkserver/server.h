// The forkserver is the target's pristine process. It never runs an input itself, but forks the
// children that do.
#pragma once

#include "engine/engine.h"
#include "forkserver/deliver.h"
#include "forkserver/images.h"
#include "runtime/abi.h"

#include <sys/types.h>

// The engine's memory takes over this descriptor, once the shared corpus is mapped.
enum { FD_ENGINE = KRAKEN_FD_SHARED_CORPUS };

// In a program that our compilers did not build, sanitizers write their reports to this descriptor.
enum { FD_SANITIZER_REPORT = KRAKEN_FD_INPUT + 1 };

// Each process has its own copy of the server, but shares the engine and the channel.
struct server {
  struct engine *engine;
  struct kraken_channel *channel;
  struct delivery delivery;
  struct images images;
  const struct kraken_harness *harness;
  bool loops;             // the program takes its inputs in an __AFL_LOOP
  bool is_foreign_binary; // the program has not told the engine which functions are instrumented
  bool is_in_run;         // this process runs inputs, or one that does has started it
  uint32_t afl_map_size;  // or 0, if AFL++ did not build the program
  struct rewinder *rewinder;
  void (*reset_pins)(void);
  // If this is set, it takes a run that has hit a known crash back to the runner, to spare a fork.
  void (*survive)(struct server *server);
  // If this is set, it adds the frames of an interpreter's code to a stack that has been recorded.
  void (*add_interpreted_frames)(struct server *server);
  pid_t child; // one that is stopped between batches, or 0
};

// The emulation of a server's sockets takes part through these. sockets/sockets.h describes it.
struct socket_hooks {
  void (*begin)(struct server *server);
  void (*deliver)(struct delivery *delivery, struct bytes input);
  void (*before_thread)(void);
  int (*wait)(struct server *server, pid_t child); // for a forked run, in place of server_wait
  void (*on_kill_signal)(struct server *server);
};

// This returns null, except in the engine for servers. Other targets are spared its functions.
const struct socket_hooks *socket_hooks(void);

// ---- attach.c ----

// This returns the server that kraken_attach() has set up.
struct server *attached_server(void);

// ---- server.c ----

// This answers the host's requests. It returns only in a process that must run main().
void server_serve(struct server *server);

// This tells the host that the last batch is done, and waits for the next.
void server_await_batch(struct server *server);

// ---- runner_*.c ----

// A runner works through one batch. It returns true in a process that must go on to run main().
typedef bool runner(struct server *server);
runner run_batch_in_harness, run_batch_by_forking, run_batch_by_rewinding;

// This makes the engine's current run in a new child, and gives its wait status. It returns as a
// runner does.
bool run_in_fork(struct server *server, int *status);

// This begins the current run in a process that is there for it alone. It returns only if main()
// is to run.
void run_in_this_process(struct server *server);

// This sets up the rewind runner, or returns why this target cannot be rewound.
enum kraken_fallback rewind_prepare(struct server *server);

// ---- memory.c ----

// This maps the channel and the shared corpus, and starts the engine.
void server_attach(struct server *server);

// This maps the whole of a file as shared memory.
void *server_map(int descriptor, int protection);

// This returns a flag that reads as false in any process that the target forks from this one.
volatile bool *server_mark_process(void);

// ---- process.c ----

// This starts a child that dies with the forkserver and is watched by the host.
pid_t server_fork(struct server *server);

// This returns whether the caller is the process that was given the input, and not a child of it.
bool server_is_run_process(const struct server *server);

// This waits until the child ends or stops, and returns its status.
int server_wait(pid_t child, int options);

// This returns how many threads the calling process has.
uint32_t server_count_threads(void);

// This sends stderr to the null device, since a pipe would wake the host at each write.
void server_silence_stderr(void);

// This says on the target's stderr what failed, with errno's text, and exits.
_Noreturn void server_fail(const char *what);
