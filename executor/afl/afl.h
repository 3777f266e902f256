// Runs programs that AFL++'s compilers built.
//
// kraken-afl stands in for a forkserver: it holds the engine, and drives the program's own
// forkserver through AFL++'s protocol. The engine's library is preloaded into the program as a
// witness, to record its stack when it dies. It also gives a persistent process a shortcut: in
// place of stopping, to be woken by its forkserver, that writes AFL_RAN among the forkserver's
// answers, and waits for a byte from us.
#pragma once

#include "protocol.h"

#include <stdbool.h>
#include <sys/types.h>

// Set for the program alone.
#define AFL_WITNESS_VARIABLE "KRAKEN_WITNESS"

enum {
  AFL_FD_ORDERS = 198,
  AFL_FD_ANSWERS = 199,
  // For the witness.
  AFL_FD_REPORT = KRAKEN_FD_INPUT + 1, // a pipe for sanitizers
  AFL_FD_RAN,
  AFL_FD_GO,
};

enum { AFL_RAN = -1 }; // no pid or status

struct afl {
  pid_t forkserver;
  int orders, answers, report, go[2];
  uint32_t map_size;
  bool shares_input;
  uint32_t dictionary_size;
  uint8_t *dictionary; // records of a length byte and a token
};

// Fills in the last four fields, or says what is wrong and exits.
void afl_greet(struct afl *afl);
