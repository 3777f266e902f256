// The rewind child is the process that runs main() again and again.
//
// Its loop has a stack of its own in shared memory. A run is a switch back to the program's stack,
// as it was in the snapshot, and ends in the handler for the trapped exit_group.
#pragma once

#include "forkserver/server.h"
#include "preload/preload.h"
#include "rewind/selfcheck.h"
#include "rewind/snapshot.h"
#include "rewind/undo.h"

// This is what a child that has stopped itself wants the forkserver to do with the current run.
enum child_request {
  REQUEST_NONE,  // the batch is over
  REQUEST_REDO,  // it made the system call `refused`
  REQUEST_CHECK, // compare it with a fork
};

// This is the rewind runner's state. It is in shared memory, and so out of reach of a rewind.
struct rewinder {
  struct server *server;
  struct selfcheck selfcheck;
  enum child_request child_request;
  long refused;   // or -1, if the run reached its exit or a known crash
  int status;     // as wait() would give it
  uint64_t ticks; // that the run and its rewind took, or 0 if the child was still warming up
  void *loop, *program;
  uint32_t sse_control;
  uint16_t x87_control;
  struct range sanitizer_code; // of the object that holds AddressSanitizer, or empty
  struct mappings mappings;
  struct descriptors descriptors;
  struct signals signals;
  struct snapshot snapshot;
  _Alignas(16) uint8_t stack[1 << 16], signal_stack[SIGNAL_STACK_BYTES];
};

// A new child calls this, and it returns at the start of each run.
void rewinder_serve(struct rewinder *rewinder);

// This ends the current run. With the number of a system call, and not -1, it is made again in a
// fork.
void rewinder_end_run(struct server *server, long refused);
