// Two threads take the same edges at once. They race only on inputs that start with 'R'.
#include "harness.h"

#include <pthread.h>

static volatile int unguarded;
static int started, finished;

// The threads take turns, and neither ends before both have worked. These atomics are relaxed, so
// ThreadSanitizer sees no order between the two.
static void await(const int *counter, int least) {
  while (__atomic_load_n(counter, __ATOMIC_RELAXED) < least)
    usleep(100);
}

static void *work(void *input) {
  await(&finished, __atomic_fetch_add(&started, 1, __ATOMIC_RELAXED));
  if (*(const uint8_t *)input == 'R')
    unguarded = 1;
  __atomic_fetch_add(&finished, 1, __ATOMIC_RELAXED);
  await(&finished, 2);
  return NULL;
}

HARNESS {
  pthread_t threads[2];
  if (!size)
    return 0;
  started = finished = 0;
  for (int i = 0; i < 2; i++)
    pthread_create(&threads[i], NULL, work, (void *)data);
  for (int i = 0; i < 2; i++)
    pthread_join(threads[i], NULL);
  return 0;
}
