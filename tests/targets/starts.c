// Its constructor does what $START says.
#include "ladder.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>

static void *idle(void *unused) { return pause(), NULL; }

__attribute__((constructor)) static void start(void) {
  const char *mode = getenv("START");
  pthread_t thread;
  if (!strcmp(mode, "slow")) {
    sleep(15);
  } else if (!strcmp(mode, "thread")) {
    pthread_create(&thread, NULL, idle, NULL);
  } else { // a file that counts the starts
    int file = open(mode, O_WRONLY | O_APPEND);
    if (write(file, ".", 1) == 1 && lseek(file, 0, SEEK_CUR) % 4 == 2)
      raise(SIGSEGV);
  }
}

HARNESS { return climb(data, size), 0; }
