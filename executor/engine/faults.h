// A fault is a run that crashed, hung or used too much memory. This file counts them all, and
// reports the first few from each stack to the worker.
#pragma once

#include "engine/coverage.h"
#include "engine/dispatch.h"

// This describes a crash signal that the target's own handler has taken, and has not returned from.
// The crash info has its stack, but no signal. If the handler jumps out, the program may be probing
// the processor and go on as normal, so only the way that the run ends tells whether it crashed.
struct handled_signal {
  uint32_t signal;
  bool is_unexpected; // programs seldom cause such a signal on purpose
  bool was_left;      // the program has been seen outside the handler since
};

// This lists the processes that the current run has started. The list wraps around.
struct children {
  uint32_t count;
  int32_t pids[16];
};

// The threads and child processes of a run write this as they die.
struct crash_state {
  bool is_recording;  // a lock on `info`
  uint64_t exception; // a hash of the type of an exception that Python has not caught, or 0
  struct handled_signal handled;
  struct children children;
  struct kraken_crash_info info;
};

// This is what the engine remembers of past faults.
struct faults {
  struct dispatcher *dispatcher;
  struct coverage *coverage;
  struct crash_state *crash;
  uint64_t recheck_ns;         // the time spent on giving slow inputs a second try
  bool survived_crash;         // the running process has done so, and may be damaged
  bool saves_throws;           // an exception has ended a run, so each throw's stack is now saved
  uint32_t unconfirmed_faults; // those of such a process that a fresh process did not have
  uint32_t totals[KRAKEN_FAULT_KEYS]; // the hits of each row of the channel's `fault_counts`
  uint64_t functions[1024]; // a cache of functions' addresses, each with an "instrumented" bit
  // These mark the edges that reported faults have taken.
  _Alignas(SCAN_LINE) uint8_t crash_edges[KRAKEN_MAX_EDGES];
  uint8_t timeout_edges[KRAKEN_MAX_EDGES];
  uint8_t suspect_edges[KRAKEN_MAX_EDGES];
};

// This forgets what the last run wrote.
static inline void crash_state_clear(struct crash_state *crash) {
  struct kraken_crash_info *info = &crash->info;
  info->signal = info->stack_exhausted = info->loop_count = info->in_child = info->was_killed = 0;
  info->frame_count = info->object_count = info->report_size = 0;
  crash->handled.signal = crash->children.count = crash->is_recording = 0;
  crash->exception = 0;
}

// This counts and perhaps reports the run that just ended in `outcome`, and clears the counters. It
// returns true if the run timed out on a new path, and is worth a retry with the long timeout.
bool faults_handle(struct faults *faults, enum kraken_outcome outcome, struct features *scratch);

// This tells the worker, once for each place, that a harness is exiting with the recorded stack.
void faults_note_exit(struct faults *faults);

// This returns whether the recorded crash has been hit so often that it need only be counted.
bool faults_is_known_crash(struct faults *faults);
