// This file finds callers where there are no unwind tables, by searching the stack for return
// addresses.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// This is a search of one stack, from its innermost frame outwards.
struct stack_scan {
  const uintptr_t *next, *end; // the part of the stack that is readable, and not yet searched
  uint32_t range_count;
  struct code_range {
    uintptr_t start, end;
  } ranges[32]; // of the user's code
};

// This starts a search at a stack pointer.
void stack_scan_begin(struct stack_scan *scan, uintptr_t stack_pointer);

// This returns the address that a function will return to, or 0 if there is none. The function
// begins somewhere in `entry`, whose start is 0 if nothing is known.
uintptr_t stack_scan_next(struct stack_scan *scan, struct code_range entry);
