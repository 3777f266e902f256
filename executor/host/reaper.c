// The reaper is the host's parent. It kills the target and removes its folder if the host dies.
#include "host/host.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
  RESUME_DELAY_S = 2
}; // long enough for whoever stops every process to have stopped this one too

bool reaper_start(const struct scratch *scratch) {
  pid_t reaper = getpid();
  pid_t host = prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ? -1 : fork();
  if (host <= 0)
    return host == 0 && prctl(PR_SET_CHILD_SUBREAPER, 1) == 0 &&
           prctl(PR_SET_PDEATHSIG, SIGTERM) == 0 && getppid() == reaper;
  close(STDIN_FILENO);
  close(STDOUT_FILENO);
  int status = 0;
  while (waitpid(host, &status, WUNTRACED) < 0 ? errno == EINTR : WIFSTOPPED(status)) {
    sleep(RESUME_DELAY_S);
    kill(host, SIGCONT);
  }
  kill_descendants();
  scratch_remove(scratch);
  exit(WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE);
}
