// This file hands each input to the target. Every runner calls deliver_input before a run.
#pragma once

#include "engine/parts.h"

// The kind says how a target takes its input.
enum delivery_kind {
  DELIVER_FILE,          // it reads the file behind `@@` or stdin, which host/launch.c sets up
  DELIVER_ARGUMENTS,     // it is a harness, and is called with the bytes
  DELIVER_SHARED_MEMORY, // it reads AFL++'s segment for test cases
  DELIVER_MESSAGES,      // it is a server, and reads an emulated socket
};

// This is the layout of AFL++'s segment for test cases.
struct afl_test_case {
  uint32_t size;
  uint8_t data[];
};

// A delivery says where one target's inputs go.
struct delivery {
  enum delivery_kind kind;
  const char *path;                // for DELIVER_FILE
  struct afl_test_case *test_case; // for DELIVER_SHARED_MEMORY
  struct bytes current;            // what a harness, or __AFL_FUZZ_TESTCASE_BUF, is given
  uint32_t option_index;           // the argument before which an input's options go, or 0 for none
  struct parts parts;              // of the current input, as options or as messages
};

// This is the part of deliver_input for targets that need a copy of the input.
void deliver_copy(struct delivery *delivery, struct bytes input, bool file_is_intact);

// This puts the input where the target will look for it. Targets delete, rename and replace their
// input file, so it is checked first, unless the caller knows that `file_is_intact`.
static inline void deliver_input(struct delivery *delivery, struct bytes input,
                                 bool file_is_intact) {
  if (delivery->option_index) {
    parts_split(&delivery->parts, input, PARTS_OPTIONS);
    input = delivery->parts.items[0];
  }
  delivery->current = input;
  if (delivery->kind != DELIVER_ARGUMENTS)
    deliver_copy(delivery, input, file_is_intact);
}
