// This file switches between stacks (System V x86-64). The engine has one of its own, in shared
// memory.
//
// A place is a stack pointer, with an address to jump to and a frame pointer above it. The switch
// is inline and makes no call or return, which would put the processor's return predictor out of
// step, twice in every run.
#pragma once

#include <stdint.h>

// This saves the caller's place in `*from`, and goes on from the place `to`.
static inline __attribute__((always_inline)) void coroutine_switch(void **from, void *to) {
  __asm__ volatile("lea -128(%%rsp), %%rsp\n" // past the red zone
                   "push %%rbp\n"
                   "lea 1f(%%rip), %%rax\n"
                   "push %%rax\n"
                   "mov %%rsp, (%0)\n"
                   "mov %1, %%rsp\n"
                   "pop %%rax\n"
                   "jmp *%%rax\n"
                   "1: pop %%rbp\n"
                   "lea 128(%%rsp), %%rsp"
                   : "+D"(from), "+S"(to)
                   :
                   : "rax", "rbx", "rcx", "rdx", "r8", "r9", "r10", "r11", "r12", "r13", "r14",
                     "r15", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8",
                     "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15", "cc", "memory");
}

// This is the first code that a coroutine runs. It is in coroutine.S.
void coroutine_begin(void);

// This returns a place that calls `entry(argument)` on a stack whose end is aligned to 16 bytes.
// `entry` must never return.
static inline void *coroutine_prepare(uint8_t *stack_end, void (*entry)(void *), void *argument) {
  uintptr_t *place = (uintptr_t *)stack_end - 3;
  place[0] = (uintptr_t)coroutine_begin;
  place[1] = (uintptr_t)entry;
  place[2] = (uintptr_t)argument;
  return place;
}
