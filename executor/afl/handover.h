// A program whose AFL++ forkserver starts before main() can be rewound like one of ours. After the
// handshake, kraken-afl asks that forkserver for one run. Just before main(), the preloaded library
// turns the run's process into a forkserver of Kraken's own, with an engine of its own, which then
// talks to the host. If the process ends instead, kraken-afl goes on with AFL++'s forkserver.
#pragma once

#include "forkserver/server.h"

enum { AFL_LARGEST_DICTIONARY = 0xffffff };

// kraken-afl and the program share this memory.
struct afl_handover {
  bool is_before_main; // from the program: it has the library, and has not reached main()
  bool is_offered;     // from kraken-afl: the next run may take over
  bool is_taken;       // from the program
  uint32_t map_size, dictionary_size;
  uint8_t dictionary[AFL_LARGEST_DICTIONARY]; // records of a length byte and a token
};

// This attaches the segment that a variable names, at `place` unless that is null.
void *afl_attach_segment(const char *variable, void *place);

// This makes the program's map the engine's only module, and gives the engine its dictionary.
void afl_register(struct server *server, const char *program, uint32_t map_size,
                  struct bytes dictionary);

// This is called just before main(). If it takes over, it returns only at the start of each run.
void afl_handover_before_main(const char *program);
