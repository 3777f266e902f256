// A program that does some of its work before main(). The input's first byte picks a bug or a call.
#include "harness.h"

#include <limits.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/random.h>

static uint64_t early_random;

#ifdef THREAD
static sem_t asked, answered;

static void *answer(void *unused) { return sem_wait(&asked), sem_post(&answered), NULL; }

static void start_thread(void) {
  sem_init(&asked, 0, 0), sem_init(&answered, 0, 0);
  pthread_create(&(pthread_t){0}, NULL, answer, NULL);
}
#endif

// With THREAD, each child of the forkserver has a thread that main() needs.
__attribute__((constructor(200))) static void begin(void) {
  sink = (int)getrandom(&early_random, sizeof early_random, 0);
#ifdef THREAD
  pthread_atfork(NULL, NULL, start_thread);
#endif
}

int main(void) {
#ifdef DEFERRED
  __AFL_INIT();
#endif
#ifdef THREAD
  sem_post(&asked), sem_wait(&answered);
#endif
  uint64_t random = 0;
  if (getrandom(&random, sizeof random, 0) < 0 || random == early_random)
    abort();
  int letter = getchar();
  sink = 0;
  if (letter == 'F')
    sink = chdir(".");
  if (letter == 'o')
    sink = INT_MAX, sink = sink + 1;
  if (letter == 's')
    sink = 40, sink = 1 << sink;
  return 0;
}
