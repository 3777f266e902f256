// Makes the trapped system calls whose effects can be taken back, and takes them back after the
// run.
#pragma once

#include "protocol.h"

#include <stdbool.h>
#include <stddef.h>

// The rewind child's own descriptors lie from here on, up to those that it has saved.
enum { FD_PAGEMAP = KRAKEN_FD_CHANNEL, FD_FIRST_SAVED = KRAKEN_FD_INPUT + 1 };

struct call {
  long number, arguments[6];
  long result;
};

// ---- mappings.c ----

struct mappings {
  uintptr_t first_break, current_break;
  uintptr_t mapped_end; // of the heap, which stays mapped from run to run to spare page faults
  long own_faults;      // that were not of the snapshot's pages
  uint32_t count;
  struct mapping {
    uintptr_t start, end;
  } items[512];
};

void mappings_begin(struct mappings *mappings);
bool mappings_perform(struct mappings *mappings, struct call *call);
void mappings_undo(struct mappings *mappings);

// ---- descriptors.c ----

struct descriptors {
  int first_own;
  uint64_t inherited, close_on_exec, touched; // a bit for each descriptor below `first_own`
  bool names_changed;                         // so the input file may be gone
};

bool descriptors_begin(struct descriptors *descriptors);
bool descriptors_perform(struct descriptors *descriptors, struct call *call);
void descriptors_undo(struct descriptors *descriptors);

// ---- signals.c ----

struct signals {
  uint64_t mask, changed;
  bool timer_set;
  uint64_t actions[64][4]; // as the kernel has them
};

void signals_begin(struct signals *signals);
bool signals_perform(struct signals *signals, struct call *call);
void signals_undo(struct signals *signals);

// Each `perform` returns false, having done nothing, for a call that it could not take back.

long call_execute(struct call *call);
