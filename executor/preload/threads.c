// This file gives each thread a stack for signal handlers, without which its stack overflows leave
// no trace. This code runs before a sanitizer has set the thread up, so it makes its system calls
// directly.
#include "forkserver/kernel.h"
#include "preload/preload.h"

// This says what a new thread is to run. It lies at the bottom of the thread's signal stack, until
// the thread has started.
struct start {
  void *(*function)(void *argument);
  void *argument;
};

static pthread_key_t stack_key;
static bool was_offered_stack; // the program has tried to set a signal stack of its own

static struct start *map_stack(void) {
  long address = KERNEL(mmap, 0, SIGNAL_STACK_BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1);
  return address < 0 ? NULL : (struct start *)address;
}

static bool use_stack(void *memory) {
  stack_t stack = {.ss_sp = memory, .ss_size = SIGNAL_STACK_BYTES};
  return KERNEL(sigaltstack, &stack) == 0;
}

static void release_stack(void *memory) {
  stack_t none = {.ss_flags = SS_DISABLE};
  if (KERNEL(sigaltstack, &none) == 0)
    KERNEL(munmap, memory, SIGNAL_STACK_BYTES);
}

void threads_install(void) {
  void *memory = map_stack();
  if (!memory || !use_stack(memory) || pthread_key_create(&stack_key, release_stack) != 0)
    server_fail("cannot set up a signal stack");
}

static void *begin_thread(void *memory) {
  struct start start = *(struct start *)memory;
  use_stack(memory);
  pthread_setspecific(stack_key, memory);
  return start.function(start.argument);
}

static struct start *prepare(void *function, void *argument) {
  if (socket_hooks())
    socket_hooks()->before_thread();
  struct start *start = active_server ? map_stack() : NULL;
  if (start)
    *start = (struct start){function, argument};
  return start;
}

// This starts a thread that has a signal stack.
EXPORT int pthread_create(pthread_t *restrict thread, const pthread_attr_t *restrict attributes,
                          void *(*function)(void *), void *restrict argument) {
  struct start *start = prepare(function, argument);
  if (!start)
    return libc()->pthread_create(thread, attributes, function, argument);
  int error = libc()->pthread_create(thread, attributes, begin_thread, start);
  if (error)
    KERNEL(munmap, start, SIGNAL_STACK_BYTES);
  return error;
}

// This does the same for C11's threads. On x86-64, an int is returned in the same register as a
// pointer.
EXPORT int thrd_create(thrd_t *thread, thrd_start_t function, void *argument) {
  struct start *start = prepare(function, argument);
  if (!start)
    return libc()->thrd_create(thread, function, argument);
  int result = libc()->thrd_create(thread, (void *)begin_thread, start);
  if (result != thrd_success)
    KERNEL(munmap, start, SIGNAL_STACK_BYTES);
  return result;
}

// Before each throw, longjmp() and exit(), AddressSanitizer asks for the signal stack and clears
// its shadow, which takes three system calls. That is needless unless a handler is running there.
static bool is_hidden(const stack_t *ours) {
  return active_server->channel->setup.sanitizers & KRAKEN_SANITIZER_ADDRESS &&
         !(ours->ss_flags & SS_ONSTACK) && !was_offered_stack;
}

// This keeps our signal stack, since the one that a program offers is often too small to record a
// crash on.
EXPORT int sigaltstack(const stack_t *restrict wanted, stack_t *restrict old) {
  stack_t current = {0};
  bool has_ours = active_server && KERNEL(sigaltstack, 0, &current) == 0 &&
                  current.ss_size == SIGNAL_STACK_BYTES;
  bool is_shown = !has_ours || !is_hidden(&current);
  if (wanted)
    was_offered_stack = true;
  if (!has_ours)
    return libc()->sigaltstack(wanted, old);
  if (old)
    *old = is_shown ? current : (stack_t){.ss_flags = SS_DISABLE};
  return 0;
}
