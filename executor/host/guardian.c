#include "host/host.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THAW_S = 2 }; // long enough for whoever stops every process to have stopped this one too

bool guardian_split(const struct scratch *scratch) {
  pid_t guardian = getpid();
  pid_t host = prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ? -1 : fork();
  if (host <= 0)
    return host == 0 && prctl(PR_SET_CHILD_SUBREAPER, 1) == 0 &&
           prctl(PR_SET_PDEATHSIG, SIGTERM) == 0 && getppid() == guardian;
  close(STDIN_FILENO);
  close(STDOUT_FILENO);
  int status = 0;
  while (waitpid(host, &status, WUNTRACED) < 0 ? errno == EINTR : WIFSTOPPED(status)) {
    sleep(THAW_S);
    kill(host, SIGCONT);
  }
  kill_descendants();
  scratch_remove(scratch);
  exit(WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE);
}
