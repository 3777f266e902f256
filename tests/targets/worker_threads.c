// A harness that works in a thread, and waits for it. The input's first byte picks a bug.
#include "harness.h"

#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>

static int *volatile nowhere;
static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;

static NOINLINE void writes_to_null(void) { *nowhere = 1; }
static NOINLINE void descends(void) { step() ? descends() : (void)0, step(); }
static NOINLINE void climbs(void) { step() ? climbs() : (void)0, sink = 2; }
static NOINLINE void deadlocks(void) {
  pthread_mutex_lock(&held), pthread_mutex_lock(&held), step();
}

static NOINLINE void spins(void) {
  for (sink = 1; sink;)
    continue;
}

static NOINLINE void counts_for_ever(void) {
  for (sink = 0; sink != 1; sink = (sink + 2) & 0xff)
    continue;
}

static NOINLINE void computes_for_50_ms(void) {
  for (struct timespec used = {0}; used.tv_nsec < 50000000;)
    syscall(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID, &used);
}

static void *work(void *pick) {
  static void (*const jobs[128])(void) = {
      ['n'] = writes_to_null,
      ['d'] = descends,
      ['c'] = climbs,
      ['s'] = spins,
      ['l'] = deadlocks,
      ['f'] = counts_for_ever,
      ['w'] = computes_for_50_ms,
  };
  sigset_t all; // workers often leave signals to the main thread
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, NULL);
  if (jobs[*(const uint8_t *)pick & 127])
    jobs[*(const uint8_t *)pick & 127]();
  return NULL;
}

HARNESS {
  pthread_t worker;
  if (size > 3 && !memcmp(data + 1, "#!!", 3) && !pthread_create(&worker, NULL, work, (void *)data))
    pthread_join(worker, NULL);
  return 0;
}
