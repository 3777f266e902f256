// This file works out a run's outcome from its wait status, the crash info and the watchdog.
#include "forkserver/outcome.h"

#include "forkserver/crash_handler.h"
#include "preload/preload.h"

// The first byte is only a sign of life. Plug-ins that are loaded late write beyond the map's end,
// and the scan reads whole lines.
void outcome_trim_afl_map(struct server *server) {
  if (!server->afl_map_size)
    return;
  uint8_t *counters = server->engine->coverage.counters;
  counters[0] = 0;
  bytes_fill(counters + server->afl_map_size, 0, -server->afl_map_size % SCAN_LINE);
}

enum kraken_outcome outcome_of_exit(struct server *server, int status) {
  outcome_trim_afl_map(server);
  struct engine *engine = server->engine;
  const struct handled_signal *handled = &engine->crash.handled;
  server->channel->stats.status = status;
  // The program ended inside its handler for a crash signal, or gave up once it had jumped out.
  if (handled->signal && (!handled->was_left || (handled->is_unexpected && status)))
    engine->crash.info.signal = handled->signal;
  else if (engine->crash.children.count)
    children_await(server);
  if (engine->crash.info.signal)
    return KRAKEN_CRASHED;
  bool rejected = server->harness && WIFEXITED(status) && WEXITSTATUS(status) == EXIT_REJECTED;
  return rejected ? KRAKEN_REJECTED : KRAKEN_RAN;
}

enum kraken_outcome outcome_of_process(struct server *server, int status) {
  struct kraken_watch *watch = &server->channel->watch;
  struct engine *engine = server->engine;
  struct kraken_crash_info *info = &engine->crash.info;
  int fatal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  watch->setting_up = false;
  outcome_trim_afl_map(server);
  if (!info->signal && is_crash_signal(fatal))
    info->signal = fatal; // our handler was bypassed, or could not run
  if (info->signal && engine->crash.children.count)
    children_await(server);
  if (info->signal)
    return KRAKEN_CRASHED;
  if (watch->kill_sequence == watch->sequence && watch->sequence % 2)
    return watch->kill_reason == KRAKEN_OUT_OF_MEMORY ? KRAKEN_OUT_OF_MEMORY : KRAKEN_TIMED_OUT;
  // Other signals, such as an alarm's, do not show that an earlier one was a crash.
  if (fatal && (fatal != SIGKILL || engine->crash.handled.was_left))
    engine->crash.handled.signal = 0;
  if (fatal != SIGKILL || engine->crash.handled.signal)
    return outcome_of_exit(server, status);
  info->was_killed = true;
  info->frame_count = 0;
  return KRAKEN_OUT_OF_MEMORY;
}

bool outcome_await_children(struct server *server) {
  server->engine->crash.handled.signal = 0;
  children_await(server);
  return server->engine->crash.info.signal;
}
