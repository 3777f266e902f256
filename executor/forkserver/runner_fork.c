// The fork runner makes a new child for every run. It is slow, but right for any target.
#include "forkserver/harness.h"
#include "forkserver/kernel.h"
#include "forkserver/outcome.h"
#include "forkserver/sanitizers.h"
#include "forkserver/server.h"

#include <unistd.h>

void run_in_this_process(struct server *server) {
  const struct run *run = &server->engine->dispatcher.run;
  images_set_tracing(&server->images, run->traced);
  crash_state_clear(&server->engine->crash);
  sanitizers_clear_report_file();
  if (!server->harness) {
    sanitizers_enter_target();
    return;
  }
  harness_set_up_late(server);
  int result = harness_call(server, run);
  images_flush(&server->images);
  server->engine->crash.handled.signal = 0;
  // This goes through the C library, since the rewind runner must see the system call.
  for (;;)
    syscall(SYS_exit_group, result == -1 ? EXIT_REJECTED : 0);
}

bool run_in_fork(struct server *server, int *status) {
  deliver_input(&server->delivery, server->engine->dispatcher.run.input, false);
  pid_t child = server_fork(server);
  if (child == 0) {
    run_in_this_process(server);
    return true;
  }
  *status = socket_hooks() ? socket_hooks()->wait(server, child) : server_wait(child, 0);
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
