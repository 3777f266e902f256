// A new child for every run: slow, but right for any target.
#include "forkserver/server.h"

#include <sys/wait.h>
#include <unistd.h>

enum { EXIT_REJECTED = 119 };

// Returns only if the program's main() is to run.
static void be_child(struct server *server, const struct run *run) {
  images_set_gates(&server->images, run->traced);
  if (!server->harness)
    return;
  int verdict = server->harness->run(run->input.data, run->input.size);
  images_flush(&server->images);
  _exit(verdict == -1 ? EXIT_REJECTED : 0);
}

bool run_batch_by_forking(struct server *server) {
  for (const struct run *run; (run = engine_next(server->engine));) {
    if (!server->harness)
      server_deliver(server, run->input);
    pid_t child = server_fork(server);
    if (child == 0) {
      be_child(server, run);
      return true;
    }
    int status = server_wait(child, 0);
    bool rejected = server->harness && WIFEXITED(status) && WEXITSTATUS(status) == EXIT_REJECTED;
    engine_finish_run(server->engine, rejected ? KRAKEN_REJECTED : server_outcome(server, status));
  }
  return false;
}
