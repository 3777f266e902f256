// This file serves each turn of a program's __AFL_LOOP as one run.
#include "forkserver/afl_loop.h"

#include "forkserver/kernel.h"
#include "forkserver/outcome.h"
#include "forkserver/sanitizers.h"

#include <signal.h>
#include <unistd.h>

static uint32_t turns;
static const volatile bool *is_original; // null in a process that is there for one run

static void take_run(struct server *server) {
  const struct run *run = NULL;
  while (!(run = engine_next(server->engine)))
    kill(getpid(), SIGSTOP);
  deliver_input(&server->delivery, run->input, false);
  images_set_tracing(&server->images, run->traced);
  crash_state_clear(&server->engine->crash);
  server->reset_pins();
}

void afl_loop_begin(struct server *server) {
  is_original = server_mark_process();
  take_run(server);
  server->channel->watch.long_timeout = true;
  sanitizers_enter_target();
}

bool afl_loop_next(struct server *server, uint32_t most_runs) {
  images_flush(&server->images);
  if (!turns++) {
    engine_discard_run(server->engine); // what came before the loop is not the input's doing
    return true;
  }
  if (!is_original && server->channel->setup.leaks)
    return false; // they are looked for at the program's end
  if ((is_original && !*is_original) || outcome_is_crash_elsewhere(server) || !is_original)
    kernel_exit(0);
  engine_finish_run(server->engine, KRAKEN_RAN);
  if (most_runs && turns > most_runs)
    kernel_exit(0);
  take_run(server);
  return true;
}
