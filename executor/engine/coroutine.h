// Switches between two stacks. The engine has one of its own, in shared memory.
#pragma once

#include <stddef.h>
#include <stdint.h>

// Saves the caller's place in `*from`, and goes on from the place `to`.
void coroutine_switch(void **from, void *to);

// Returns a place that calls `entry(argument)` on the given stack. `entry` must never return.
void *coroutine_prepare(uint8_t *stack_end, void (*entry)(void *), void *argument);
