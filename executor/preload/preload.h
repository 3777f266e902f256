// The host preloads the engine's library into the target, and into every program that the target
// starts. The files in this folder replace the C library's functions for signals, threads and
// child processes, so that a crash is recorded wherever it happens. Until `preload_activate` is
// called, those functions behave as usual.
#pragma once

#include "forkserver/server.h"

#include <argp.h>
#include <getopt.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <threads.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))

// This variable holds the forkserver's process id, for programs that a run starts.
#define FORKSERVER_VARIABLE "KRAKEN_FORKSERVER"

// ---- libc.c ----

// The headers declare this only for programs that ask for strict POSIX.
extern __typeof__(getopt) __posix_getopt;

// clang-format off
#define LIBC_FUNCTIONS(X)                                                                          \
  X(sigaction) X(sigaltstack) X(sigprocmask) X(pthread_sigmask) X(pthread_create) X(thrd_create)   \
  X(abort) X(exit) X(quick_exit) X(execve) X(execvpe) X(posix_spawn) X(posix_spawnp) X(wait4)      \
  X(waitid) X(system) X(pclose) X(tmpfile) X(shm_open) X(shm_unlink) X(getopt)                   \
  X(__posix_getopt) X(getopt_long) X(getopt_long_only) X(argp_parse)
// clang-format on

// This holds a pointer to each of those functions.
struct libc {
#define X(name) __typeof__ (&(name))(name);
  LIBC_FUNCTIONS(X)
#undef X
};

// This returns the C library's versions of the functions that we replace.
const struct libc *libc(void);

// This is the process's server, or null before `preload_activate`.
extern struct server *active_server;

// ---- activate.c ----

// This installs the signal handlers. Forked children inherit them.
void preload_activate(struct server *server);

// This has sanitizers' reports recorded, in a program that lacks our __sanitizer_on_print().
void preload_collect_reports(struct server *receiver);

// A child of AFL++'s forkserver calls this when it no longer reports to kraken-afl.
void preload_leave_afl_forkserver(void);

// ---- threads.c ----

enum { SIGNAL_STACK_BYTES = 1 << 20 }; // the target's own handlers run on it too

// This gives the calling thread, and each that starts later, a stack for signal handlers.
void threads_install(void);

// ---- exceptions.c ----

// This looks up the C++ runtime, if the program has one.
void exceptions_install(void);

// This records the stack of a throw and returns true, if that stack was saved and the code with
// these registers is terminating because of the exception.
bool exceptions_record_throw(struct server *server, const greg_t *registers);

// ---- children.c ----

// This begins to follow the processes that runs start.
void children_install(void);

// This tells programs that runs start which process holds the shared memory: the calling one.
void children_announce_forkserver(void);

// This gives the current run's children a short time to end, so that their crashes count for its
// input.
void children_await(struct server *server);
