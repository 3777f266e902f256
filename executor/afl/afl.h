// This file runs programs that AFL++'s compilers built.
//
// kraken-afl stands in for a forkserver: it holds the engine, and drives the program's own
// forkserver through AFL++'s protocol. The engine's library is preloaded into the program, to
// record its stack when it dies. It also gives a persistent process a shortcut: in
// place of stopping, to be woken by its forkserver, that writes AFL_RAN to the forkserver's
// status pipe, and waits for a byte from us. A program that would be forked for each run is rewound
// instead where that is possible, as handover.h describes.
#pragma once

#include "forkserver/server.h"

#include <stdbool.h>
#include <sys/types.h>

// This variable is set for the program alone, and tells the preloaded library to attach.
#define AFL_PRELOAD_VARIABLE "KRAKEN_AFL_PRELOAD"

enum {
  AFL_FD_CONTROL = 198,
  AFL_FD_STATUS = 199,
  // The preloaded library uses these.
  AFL_FD_REPORT = FD_SANITIZER_REPORT, // a pipe for sanitizers
  AFL_FD_RAN,
  AFL_FD_GO,
  // These two are open only if the program may take over. See handover.h.
  AFL_FD_SHARED_CORPUS,
  AFL_FD_HANDOVER,
};

enum { AFL_RAN = -1 }; // no pid or status

// This is the connection to the program's forkserver, and what that has said about itself.
struct afl {
  pid_t forkserver;
  int control, status, report, go[2];
  uint32_t map_size;
  bool shares_input;
  uint32_t dictionary_size;
  uint8_t *dictionary; // records of a length byte and a token
};

// This makes the handshake and fills in the last four fields, or says what is wrong and exits.
void afl_handshake(struct afl *afl);
