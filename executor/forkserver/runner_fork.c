// A new child for every run: slow, but right for any target.
#include "forkserver/input_file.h"
#include "forkserver/outcome.h"
#include "forkserver/server.h"

bool run_in_fork(struct server *server, int *status) {
  if (!server->harness) {
    input_file_claim(server->channel->setup.input_path);
    input_file_write(server->engine->executor.run.input);
  }
  pid_t child = server_fork(server);
  if (child == 0) {
    server_enter_run(server);
    return true;
  }
  *status = server_wait(child, 0);
  return false;
}

bool run_batch_by_forking(struct server *server) {
  for (int status = 0; engine_next(server->engine);) {
    if (run_in_fork(server, &status))
      return true;
    engine_finish_run(server->engine, outcome_of_process(server, status));
  }
  return false;
}
