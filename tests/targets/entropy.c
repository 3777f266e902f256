// Prints the time and random bytes from every usual source, then shows that waiting still works.
#include "harness.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/random.h>
#include <sys/time.h>
#include <time.h>

static double seconds(clockid_t id) {
  struct timespec now;
  clock_gettime(id, &now);
  return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void wait_a_while(void) {
  pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t never = PTHREAD_COND_INITIALIZER;
  double start = seconds(CLOCK_MONOTONIC);
  while (seconds(CLOCK_MONOTONIC) < start + 0.05)
    usleep(10000);
  struct timespec deadline;
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_nsec += 250000000;
  start = seconds(CLOCK_MONOTONIC);
  pthread_mutex_lock(&lock);
  pthread_cond_timedwait(&never, &lock, &deadline);
  pthread_mutex_unlock(&lock);
  fputs(seconds(CLOCK_MONOTONIC) > start + 0.09 ? "waited\n" : "hurried\n", stderr);
}

HARNESS {
  struct timeval day;
  uint64_t bytes[3] = {0};
  gettimeofday(&day, NULL);
  sink = (int)getrandom(bytes, 8, 0) + getentropy(bytes + 1, 8);
  int device = open("/dev/urandom", O_RDONLY);
  sink = (int)read(device, bytes + 2, 8) + close(device);
  fprintf(stderr, "%ld %ld %ld %lx %lx %lx\n", time(NULL), day.tv_usec, clock(), bytes[0], bytes[1],
          bytes[2]);
  for (uint64_t i = (bytes[0] ^ day.tv_usec) % 200; i && step(); i--)
    sink++;
  if (size)
    wait_a_while();
  return 0;
}
