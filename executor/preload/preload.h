// The host preloads the engine's library into the target, and into every program that the target
// starts. The files in this folder stand in for the C library's functions for signals, threads and
// child processes, so that a crash is recorded wherever it happens. Until `preload_activate` is
// called, those functions behave as usual.
#pragma once

#include "forkserver/server.h"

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

// Holds the forkserver's process id, for programs that a run starts.
#define FORKSERVER_VARIABLE "KRAKEN_FORKSERVER"

// ---- libc.c ----

// clang-format off
#define LIBC_FUNCTIONS(X)                                                                          \
  X(sigaction) X(sigaltstack) X(sigprocmask) X(pthread_sigmask) X(pthread_create) X(thrd_create)   \
  X(abort) X(exit) X(quick_exit) X(execve) X(execvpe) X(posix_spawn) X(posix_spawnp) X(wait4)      \
  X(waitid) X(system) X(pclose) X(tmpfile) X(shm_open) X(shm_unlink)
// clang-format on

struct libc {
#define X(name) __typeof__ (&(name))(name);
  LIBC_FUNCTIONS(X)
#undef X
};

// The functions that ours stand in for.
const struct libc *libc(void);

// This process's server, or null before `preload_activate`.
extern struct server *active_server;

// Installs the signal handlers. Forked children inherit them.
void preload_activate(struct server *server);

// ---- signal_handlers.c ----

void signal_handlers_install(void);

// Whether dying of this signal means that the program went wrong.
bool is_crash_signal(int number);

// Called as the program exits. If it does so from its handler for a crash, records that crash.
void signal_handlers_note_exit(void);

// ---- threads.c ----

enum { SIGNAL_STACK_BYTES = 1 << 20 }; // the target's own handlers run on it too

// Gives the calling thread, and each that starts later, a stack for signal handlers.
void threads_install(void);

// ---- exceptions.c ----

void exceptions_install(void);

// If the code with these registers is terminating because of an exception, and the stack of its
// throw was saved, records that stack and returns true.
bool exceptions_record_throw(struct server *server, const greg_t *registers);

// ---- children.c ----

void children_install(void);

// Tells programs that runs start which process holds the shared memory: the calling one.
void children_announce_forkserver(void);

// Gives the current run's children a short time to end, so that their crashes count for its input.
void children_await(struct server *server);
