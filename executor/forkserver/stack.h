// This file records where a run is, from inside a signal handler.
#pragma once

#include "forkserver/server.h"

#include <sys/ucontext.h>

// This fills in the crash info's frames, from the code that has these registers outwards.
void stack_record(struct server *server, const greg_t *registers);

// This appends a frame of interpreted code, which has a line where others have an offset.
void stack_add_source_frame(struct server *server, struct bytes path, uint32_t line,
                            bool is_instrumented);

// This holds a thread's innermost frames, in case they turn out to matter.
struct saved_stack {
  uint32_t count;
  uintptr_t addresses[32];
};

// This saves the calling thread's stack.
void stack_save(struct saved_stack *stack);

// This fills in the crash info's frames from a saved stack.
void stack_record_saved(struct server *server, const struct saved_stack *stack);

// This returns whether the function that starts at this address is on that code's stack.
bool stack_has_function(const greg_t *registers, uintptr_t start);

// A damaged stack can crash whoever reads it. If this thread was reading one, the call does not
// return, and the reading goes on with what it has.
void stack_abandon_if_reading(void);

// This resets the counters of the functions on the recorded stack. A hang then goes on for a while.
void stack_mark(struct server *server);

// This records the outermost of those functions that has since taken an edge: it holds the loop.
void stack_find_loop(struct server *server);
