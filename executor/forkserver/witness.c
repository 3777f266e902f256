// The engine's library, when it is preloaded into a program that AFL++ built. See afl/afl.h.
#include "afl/afl.h"
#include "forkserver/evidence.h"
#include "forkserver/kernel.h"
#include "forkserver/sanitizers.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static struct server server = {.is_stranger = true};
static pid_t run; // the forkserver's child, in that
static void (*set_report_descriptor)(void *descriptor);

// Only the forkserver has its pipes, so this tells its children from those of a run.
static void after_fork(void) {
  if (fcntl(AFL_FD_ORDERS, F_GETFD) < 0)
    return;
  server.channel->watch.pid = run = getpid();
  if (set_report_descriptor)
    set_report_descriptor((void *)AFL_FD_REPORT);
  if (!server.channel->setup.replay)
    server_silence_stderr();
}

// AFL++'s runtime ends each turn of a persistent loop with this.
__attribute__((visibility("default"))) int raise(int number) {
  int32_t word = AFL_RAN;
  if (number != SIGSTOP || run != getpid() || KERNEL(write, AFL_FD_RAN, &word, sizeof word) < 0) {
    int error = pthread_kill(pthread_self(), number);
    return error ? (errno = error, -1) : 0;
  }
  long size = 0;
  while ((size = KERNEL(read, AFL_FD_GO, &word, sizeof word)) == -EINTR)
    continue;
  if (size <= 0)
    kernel_exit(0);
  return 0;
}

__attribute__((constructor)) static void witness(void) {
  if (!getenv(AFL_WITNESS_VARIABLE) || fcntl(AFL_FD_ORDERS, F_GETFD) < 0)
    return;
  server.channel = server_map(KRAKEN_FD_CHANNEL, PROT_READ | PROT_WRITE);
  server.engine = server_map(AFL_FD_ENGINE, PROT_READ | PROT_WRITE);
  sanitizers_detect(&server.channel->setup);
  set_report_descriptor = dlsym(RTLD_DEFAULT, "__sanitizer_set_report_fd");
  dlerror();
  evidence_install(&server);
  pthread_atfork(NULL, NULL, after_fork);
}
