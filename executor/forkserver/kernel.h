// These system calls bypass libc: they touch no errno, meet no sanitizer, and pass the rewind
// filter.
#pragma once

#include "system_calls.h"

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

// This makes a system call, and returns its result, or minus the error number.
long kernel_call(long number, long a, long b, long c, long d, long e, long f);

// This is the address after kernel_call's one `syscall` instruction.
extern const char kernel_call_return[] __attribute__((visibility("hidden")));

#define KERNEL(name, ...) KERNEL_SIX(SYS_##name, __VA_ARGS__, 0, 0, 0, 0, 0, 0)
#define KERNEL_SIX(number, a, b, c, d, e, f, ...)                                                  \
  kernel_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

// This reads a real clock. The clocks that libc gives are pinned.
static inline uint64_t kernel_clock_ns(clockid_t clock) {
  struct timespec now = {0};
  KERNEL(clock_gettime, clock, &now);
  return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

// This ends the process at once.
static inline _Noreturn void kernel_exit(int status) {
  for (;;)
    KERNEL(exit_group, status);
}
