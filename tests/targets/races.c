// Errors that ThreadSanitizer reports. The input's first byte picks one.
#include "harness.h"

#include <pthread.h>
#include <stdatomic.h>

static volatile int balance, *volatile note;
static atomic_int turn; // relaxed accesses order the threads without hiding the race
static pthread_mutex_t left = PTHREAD_MUTEX_INITIALIZER, right = PTHREAD_MUTEX_INITIALIZER;

typedef void action(void);

static NOINLINE void deposit(void) { balance = 1; }
static NOINLINE void audit(void) { (void)balance; }
static NOINLINE void withdraw(void) { balance = -1; }
static NOINLINE void discard_note(void) { free((void *)note); }
static NOINLINE void read_note(void) { (void)*note; }

static void lock_both(pthread_mutex_t *first, pthread_mutex_t *second) {
  pthread_mutex_lock(first), pthread_mutex_lock(second);
  pthread_mutex_unlock(second), pthread_mutex_unlock(first);
}

static NOINLINE void lock_forwards(void) { lock_both(&left, &right); }
static NOINLINE void lock_backwards(void) { lock_both(&right, &left); }

// Both threads take the same edges, and so share Kraken's counters.
static NOINLINE void count_alone(void) {
  for (volatile int i = 0; i < 100; i++)
    continue;
}

// How long this waits is chance, which must not steer the search.
static NOINLINE __attribute__((no_sanitize("coverage"))) void await_turn(int wanted) {
  while (atomic_load_explicit(&turn, memory_order_relaxed) != wanted)
    usleep(100);
}

static void *act_first(void *act) {
  ((action *)act)();
  atomic_store_explicit(&turn, 1, memory_order_relaxed);
  await_turn(2);
  return NULL;
}

static void in_two_threads(action *first, action *second) {
  pthread_t thread;
  turn = 0;
  pthread_create(&thread, NULL, act_first, first);
  await_turn(1);
  second();
  atomic_store_explicit(&turn, 2, memory_order_relaxed);
  pthread_join(thread, NULL);
}

HARNESS {
  switch (size > 3 && !memcmp(data + 1, "#!!", 3) ? data[0] : 0) {
  case 'a':
    return in_two_threads(deposit, audit), 0;
  case 'A':
    return in_two_threads(audit, deposit), 0;
  case 'w':
    return in_two_threads(deposit, withdraw), 0;
  case 'f':
    note = calloc(1, sizeof *note);
    return in_two_threads(discard_note, read_note), 0;
  case 'l':
    return in_two_threads(lock_forwards, lock_backwards), 0;
  case 'u':
    return pthread_mutex_unlock(&left), 0;
  default:
    return in_two_threads(count_alone, count_alone), 0;
  }
}
