// This file starts, waits for and ends the forkserver's processes.
#include "forkserver/kernel.h"
#include "forkserver/leftovers.h"
#include "forkserver/sanitizers.h"
#include "forkserver/server.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

_Noreturn void server_fail(const char *what) {
  dprintf(STDERR_FILENO, "kraken: %s: %s\n", what, strerror(errno));
  kernel_exit(EXIT_FAILURE);
}

pid_t server_fork(struct server *server) {
  leftovers_remove();
  pid_t child = sanitizers_fork();
  if (child < 0)
    server_fail("cannot fork the target");
  if (child == 0) {
    KERNEL(prctl, PR_SET_PDEATHSIG, SIGKILL);
    for (int descriptor = KRAKEN_FD_CHANNEL; descriptor <= KRAKEN_FD_CONTROL; descriptor++)
      KERNEL(close, descriptor);
    server->is_in_run = true;
    server->channel->watch.pid = (pid_t)KERNEL(getpid, 0);
    server->channel->watch.setting_up = false;
  }
  return child;
}

bool server_is_run_process(const struct server *server) {
  return server->is_in_run && KERNEL(getpid, 0) == server->channel->watch.pid;
}

int server_wait(pid_t child, int options) {
  int status = 0;
  for (long result; (result = KERNEL(wait4, child, &status, options)) < 0;)
    if ((errno = (int)-result) != EINTR)
      server_fail("cannot wait for the target");
  return status;
}

uint32_t server_count_threads(void) {
  struct stat tasks = {0};
  return KERNEL(stat, "/proc/self/task", &tasks) == 0 && tasks.st_nlink > 2 ? tasks.st_nlink - 2
                                                                            : 1;
}

// Parsers complain of nearly every input, a few bytes to a system call, so a buffer is worth having
// even for the null device.
void server_silence_stderr(void) {
  static char buffer[BUFSIZ];
  dup2(STDOUT_FILENO, STDERR_FILENO);
  setvbuf(stderr, buffer, _IOFBF, sizeof buffer);
}
