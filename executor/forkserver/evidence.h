// Records why a run died: the signal, the stack, and what a sanitizer said. Any thread or child
// process of the run may call these, from a signal handler too. The first crash is the one kept.
#pragma once

#include "forkserver/server.h"

#include <stdbool.h>
#include <sys/ucontext.h>

struct crash {
  int signal;
  uint64_t address; // that a memory fault touched
  bool stack_exhausted;
  bool was_sent;      // by raise() or the like, and not by the processor
  bool is_unexpected; // programs seldom cause such a signal on purpose
  gregset_t registers;
};

void evidence_record_crash(struct server *server, const struct crash *crash);

// For a signal that the target's own handler is about to get. See `struct handled_signal`.
void evidence_note_handled(struct server *server, const struct crash *crash);

// For a child that died of this signal. Unless it recorded a stack, the caller's is taken.
void evidence_note_childs_death(struct server *server, int number);

// For a process that is exiting. If it is inside a harness, tells the worker where.
void evidence_note_harness_exit(struct server *server);

// Returns once no other thread or process is writing the evidence.
void evidence_await_recording(struct server *server);

// Whether the crash in the evidence need only be counted, and this thread can go on to another run.
bool evidence_can_survive(struct server *server);

// For a run that is about to raise SIGABRT. If that need only be counted, records it.
bool evidence_is_familiar_abort(struct server *server, const greg_t *registers);

// The host's signal can arrive late, when the run that it meant is over.
bool evidence_verdict_applies(const struct server *server);

// Records where a run is that has passed a limit, and ends it. For a hang, it may first return
// once, so that the run goes round its loop until the host's second signal.
void evidence_record_verdict(struct server *server, const greg_t *registers);

void evidence_add_text(struct server *server, const char *text);
