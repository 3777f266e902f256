// Needs LLVMFuzzerInitialize, which does what its first argument says.
#include "ladder.h"

#include <pthread.h>
#include <semaphore.h>

static sem_t asked, answered;
static bool is_ready, has_helper, is_cold;

static void *help(void *unused) {
  while (sem_wait(&asked) == 0)
    sem_post(&answered);
  return NULL;
}

int LLVMFuzzerInitialize(int *count, char ***arguments) {
  const char *mode = (*arguments)[1];
  pthread_t thread;
  if (!strcmp(mode, "thread"))
    has_helper = pthread_create(&thread, NULL, help, NULL) == 0;
  for (int descriptor = 0; !strcmp(mode, "close") && descriptor < 1024; descriptor++)
    close(descriptor);
  is_cold = !strcmp(mode, "cold");
  is_ready = true;
  return 0;
}

HARNESS {
  if (!is_ready)
    __builtin_trap();
  if (has_helper)
    sem_post(&asked), sem_wait(&answered);
  if (is_cold)
    is_cold = usleep(300000) < 0;
  climb(data, size);
  return 0;
}
