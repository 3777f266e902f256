// Records where a run is, from inside a signal handler.
#pragma once

#include "forkserver/server.h"

#include <sys/ucontext.h>

// Fills in the evidence's frames, from the code that has these registers outwards.
void stack_record(struct server *server, const greg_t *registers);

// The calling thread's innermost frames, kept in case they turn out to matter.
struct saved_stack {
  uint32_t count;
  uintptr_t addresses[32];
};

void stack_save(struct saved_stack *stack);
void stack_record_saved(struct server *server, const struct saved_stack *stack);

// Whether the function that starts at this address is on that code's stack.
bool stack_has_function(const greg_t *registers, uintptr_t start);

// A damaged stack can crash whoever reads it. If this thread was reading one, the call does not
// return, and the reading goes on with what it has.
void stack_abandon_if_reading(void);

// To find the loop that a run is stuck in: record the stack, mark it, let the run go on a while,
// and see which is the outermost function on it that has taken an edge.
void stack_mark(struct server *server);
void stack_find_loop(struct server *server);
