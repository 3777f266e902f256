// These files make the trapped system calls that can be undone, and undo them after the run.
#pragma once

#include "forkserver/kernel.h"
#include "forkserver/server.h"
#include "protocol.h"
#include "rewind/snapshot.h"

#include <stdbool.h>
#include <stddef.h>

// The rewind child's own descriptors lie from here on, up to those that it has saved.
enum { FD_PAGEMAP = KRAKEN_FD_CHANNEL, FD_FIRST_SAVED = FD_SANITIZER_REPORT + 1 };

// This is a system call that the filter has trapped.
struct call {
  long number, arguments[6];
  uintptr_t instruction; // that made it
  long result;
};

// This makes the call, and stores and returns its result.
static inline long call_execute(struct call *call) {
  const long *a = call->arguments;
  return call->result = kernel_call(call->number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

// ---- mappings.c ----

// This lists the memory that the current run has mapped.
struct mappings {
  const struct snapshot *snapshot;
  uintptr_t first_break, current_break;
  uintptr_t mapped_end; // of the heap, which stays mapped from run to run to spare page faults
  long own_faults;      // that were not of the snapshot's pages
  uint32_t count;
  struct range items[512];
};

// This notes where the heap ends.
void mappings_begin(struct mappings *mappings, const struct snapshot *snapshot);

// This makes a call that maps or unmaps memory. It returns false for one that it cannot undo.
bool mappings_perform(struct mappings *mappings, struct call *call);

// This unmaps what the run has mapped, and clears the shadow of that.
void mappings_undo(struct mappings *mappings);

// ---- shadow.c ----

// This makes a call by which AddressSanitizer grows its heap or clears its shadow. It returns false
// for any other. `runtime` holds the sanitizer's code.
bool shadow_perform(struct snapshot *snapshot, struct range runtime, struct call *call);

// This clears the shadow of some memory, if there is a shadow.
void shadow_clear(const struct snapshot *snapshot, struct range memory);

// ---- descriptors.c ----

// This says which descriptors the child started with, and which the run has changed.
struct descriptors {
  int first_own;
  uint64_t inherited, close_on_exec, touched; // a bit for each descriptor below `first_own`
  bool names_changed;                         // so the input file may be gone
};

// This saves a copy of each open descriptor, and returns whether it could.
bool descriptors_begin(struct descriptors *descriptors);

// This makes a call that changes descriptors or names. It returns false for one that it cannot
// undo.
bool descriptors_perform(struct descriptors *descriptors, struct call *call);

// This closes the run's descriptors, and restores the saved ones.
void descriptors_undo(struct descriptors *descriptors);

// ---- signals.c ----

// This holds the signal mask and the actions that the run has replaced.
struct signals {
  uint64_t mask, changed;
  bool timer_set;
  uint64_t actions[64][4]; // as the kernel has them
};

// This saves the signal mask.
void signals_begin(struct signals *signals);

// This makes a call that sets an action or a timer. It returns false for one that it cannot undo.
bool signals_perform(struct signals *signals, struct call *call);

// This restores the actions and the mask, and stops the timer.
void signals_undo(struct signals *signals);
