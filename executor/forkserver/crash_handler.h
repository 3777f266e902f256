// The crash handler records why a run died: the signal, the stack, and what a sanitizer said. Any
// thread or child process of the run may call these functions. The first crash is the one kept.
#pragma once

#include "forkserver/server.h"

#include <signal.h>
#include <stdbool.h>
#include <sys/ucontext.h>

// This installs the handlers for the crash signals, and for the host's kill signal.
void crash_handler_install(void);

// This returns whether dying of this signal means that the program went wrong.
bool is_crash_signal(int number);

// This returns where the target's own action for a signal is kept, or null if we do not handle it.
struct sigaction *crash_handler_targets_action(int number);

// This returns the set less the signals that we handle. The kernel kills a thread that faults with
// the signal blocked, and no stack would be recorded.
sigset_t crash_handler_unblock(const sigset_t *signals);

// This notes that the target has set another action for a signal that we handle.
void crash_handler_note_new_action(int number);

// This notes that the program is exiting. If it does so from its own handler for a crash, that
// crash is recorded.
void crash_handler_note_exit(void);

// This tells the worker where the process is, if it is exiting from inside a harness.
void crash_handler_note_harness_exit(struct server *server);

// This notes that a child died of a signal. Unless the child recorded a stack, the caller's is
// used.
void crash_handler_note_child_death(struct server *server, int number);

// This returns once no other thread or process is recording a crash.
void crash_handler_await_recording(struct server *server);

// This returns whether the SIGABRT that a run is about to raise is a known crash, which need only
// be counted. If so, it is recorded.
bool crash_handler_is_known_abort(struct server *server, const greg_t *registers);

// This adds what a sanitizer has printed to the crash info.
void crash_handler_add_text(struct server *server, const char *text);
