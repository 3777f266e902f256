#include "forkserver/server.h"

#include "forkserver/evidence.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static const struct {
  runner *run_batch;
  uint32_t base_ns; // stands for the cost of a run where time is counted
} runners[] = {
    [KRAKEN_RUNNER_HARNESS] = {run_batch_in_harness, 4000},
    [KRAKEN_RUNNER_FORK] = {run_batch_by_forking, 100000},
};

_Noreturn void server_fail(const char *what) {
  dprintf(STDERR_FILENO, "kraken: %s: %s\n", what, strerror(errno));
  _exit(EXIT_FAILURE);
}

pid_t server_fork(struct server *server) {
  pid_t child = fork();
  if (child < 0)
    server_fail("cannot fork the target");
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    close(KRAKEN_FD_CONTROL);
    server->channel->watch.pid = getpid();
  }
  return child;
}

int server_wait(pid_t child, int options) {
  int status = 0;
  while (waitpid(child, &status, options) < 0)
    if (errno != EINTR)
      server_fail("cannot wait for the target");
  return status;
}

enum kraken_outcome server_outcome(struct server *server, int status) {
  const struct kraken_watch *watch = &server->channel->watch;
  struct kraken_evidence *evidence = &server->engine->evidence;
  if (WIFSIGNALED(status) && !evidence->signal && evidence_is_crash_signal(WTERMSIG(status)))
    evidence->signal = WTERMSIG(status); // our handler was replaced, or could not run
  if (evidence->signal)
    return KRAKEN_CRASHED;
  if (watch->verdict_for == watch->clock && watch->clock % 2)
    return watch->verdict == KRAKEN_OUT_OF_MEMORY ? KRAKEN_OUT_OF_MEMORY : KRAKEN_TIMED_OUT;
  return KRAKEN_RAN;
}

// Targets delete, rename and replace their input.
static void restore_input_file(const char *path) {
  struct stat by_name, ours;
  if (stat(path, &by_name) == 0 && fstat(KRAKEN_FD_INPUT, &ours) == 0 &&
      by_name.st_ino == ours.st_ino)
    return;
  unlink(path);
  int file = open(path, O_RDWR | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
  if (file < 0 || dup3(file, KRAKEN_FD_INPUT, O_CLOEXEC) < 0)
    server_fail("cannot create the input file");
  close(file);
}

void server_deliver(struct server *server, struct bytes input) {
  restore_input_file(server->channel->setup.input_path);
  if (pwrite(KRAKEN_FD_INPUT, input.data, input.size, 0) != (ssize_t)input.size ||
      ftruncate(KRAKEN_FD_INPUT, input.size) < 0)
    server_fail("cannot write the input file");
  lseek(STDIN_FILENO, 0, SEEK_SET);
}

static enum kraken_runner choose_runner(const struct server *server) {
  if (server->harness && server->channel->setup.runner != KRAKEN_RUNNER_FORK)
    return KRAKEN_RUNNER_HARNESS;
  return KRAKEN_RUNNER_FORK;
}

void server_serve(struct server *server) {
  struct kraken_setup *setup = &server->channel->setup;
  enum kraken_runner chosen = choose_runner(server);
  setup->runner = chosen;
  server->engine->executor.base_ns = runners[chosen].base_ns;
  server->pid = getpid();
  signal(SIGCHLD, SIG_DFL); // if it were ignored, there would be no status to wait for
  evidence_install(server);
  fflush(NULL);
  if (!setup->replay)
    dup2(STDOUT_FILENO, STDERR_FILENO); // the null device: a pipe would wake the host at each write

  for (char word = 0;;) {
    if (TEMP_FAILURE_RETRY(write(KRAKEN_FD_CONTROL, &word, 1)) != 1 ||
        TEMP_FAILURE_RETRY(read(KRAKEN_FD_CONTROL, &word, 1)) != 1)
      _exit(EXIT_SUCCESS);
    engine_begin_batch(server->engine);
    if (runners[chosen].run_batch(server))
      return;
  }
}
