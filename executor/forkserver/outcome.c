#include "forkserver/outcome.h"

#include "preload/preload.h"

enum kraken_outcome outcome_of_exit(struct server *server, int status) {
  struct engine *engine = server->engine;
  const struct handled_signal *handled = &engine->handled;
  server->channel->tally.status = status;
  // The program ended inside its handler for a crash signal, or gave up once it had jumped out.
  if (handled->signal && (!handled->was_left || (handled->is_unexpected && status)))
    engine->evidence.signal = handled->signal;
  else if (engine->children.count)
    children_await(server);
  if (engine->evidence.signal)
    return KRAKEN_CRASHED;
  bool rejected = server->harness && WIFEXITED(status) && WEXITSTATUS(status) == EXIT_REJECTED;
  return rejected ? KRAKEN_REJECTED : KRAKEN_RAN;
}

enum kraken_outcome outcome_of_process(struct server *server, int status) {
  struct kraken_watch *watch = &server->channel->watch;
  struct engine *engine = server->engine;
  struct kraken_evidence *evidence = &engine->evidence;
  int fatal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  watch->setting_up = false;
  if (!evidence->signal && is_crash_signal(fatal))
    evidence->signal = fatal; // our handler was bypassed, or could not run
  if (evidence->signal && engine->children.count)
    children_await(server);
  if (evidence->signal)
    return KRAKEN_CRASHED;
  if (watch->verdict_for == watch->clock && watch->clock % 2)
    return watch->verdict == KRAKEN_OUT_OF_MEMORY ? KRAKEN_OUT_OF_MEMORY : KRAKEN_TIMED_OUT;
  // Other signals, such as an alarm's, do not show that an earlier one was a crash.
  if (fatal && (fatal != SIGKILL || engine->handled.was_left))
    engine->handled.signal = 0;
  if (fatal != SIGKILL || engine->handled.signal)
    return outcome_of_exit(server, status);
  evidence->was_killed = true;
  evidence->frame_count = 0;
  return KRAKEN_OUT_OF_MEMORY;
}

bool outcome_settle(struct server *server) {
  server->engine->handled.signal = 0;
  children_await(server);
  return server->engine->evidence.signal;
}
