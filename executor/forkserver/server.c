// This file is the forkserver's main loop: it chooses a runner, and gives it batch after batch.
#include "forkserver/server.h"

#include "forkserver/harness.h"
#include "forkserver/kernel.h"
#include "forkserver/leftovers.h"
#include "forkserver/sanitizers.h"
#include "pin/pin.h"
#include "preload/preload.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

// This is the table of runners. The AFL runner is a program of its own, in afl/.
static const struct {
  runner *run_batch;
  uint32_t base_ns; // stands for the cost of a run where time is counted
} runners[] = {
    [KRAKEN_RUNNER_HARNESS] = {run_batch_in_harness, 4000},
    [KRAKEN_RUNNER_FORK] = {run_batch_by_forking, 100000},
    [KRAKEN_RUNNER_REWIND] = {run_batch_by_rewinding, 20000},
};

static enum kraken_runner choose_runner(struct server *server) {
  struct kraken_setup *setup = &server->channel->setup;
  if (setup->runner == KRAKEN_RUNNER_FORK)
    return KRAKEN_RUNNER_FORK;
  if ((server->harness || server->loops) && setup->runner != KRAKEN_RUNNER_REWIND)
    return KRAKEN_RUNNER_HARNESS;
  setup->fallback = rewind_prepare(server);
  return setup->fallback ? KRAKEN_RUNNER_FORK : KRAKEN_RUNNER_REWIND;
}

static void leave_unpinned(void) {}

// This sums the time of this process, its ended children, and the child that awaits the next batch.
static uint64_t cpu_so_far_ns(const struct server *server) {
  struct rusage ended = {0};
  getrusage(RUSAGE_CHILDREN, &ended);
  timeradd(&ended.ru_utime, &ended.ru_stime, &ended.ru_utime);
  uint64_t total = (uint64_t)(ended.ru_utime.tv_sec * 1000000 + ended.ru_utime.tv_usec) * 1000;
  clockid_t child = 0;
  if (server->child && clock_getcpuclockid(server->child, &child) == 0)
    total += kernel_clock_ns(child);
  return total + kernel_clock_ns(CLOCK_PROCESS_CPUTIME_ID);
}

void server_await_batch(struct server *server) {
  char word = 0;
  bool is_sent = TEMP_FAILURE_RETRY(write(KRAKEN_FD_CONTROL, &word, 1)) == 1;
  if (!is_sent && (errno == EBADF || errno == ENOTSOCK))
    server_fail("the target closed the fuzzer's descriptors");
  if (!is_sent || TEMP_FAILURE_RETRY(read(KRAKEN_FD_CONTROL, &word, 1)) != 1)
    kernel_exit(EXIT_SUCCESS);
  engine_begin_batch(server->engine);
}

void server_serve(struct server *server) {
  struct kraken_setup *setup = &server->channel->setup;
  if (server->harness)
    harness_set_up(server);
  setup->has_threads = server_count_threads() > 1;
  sanitizers_attach(setup);
  enum kraken_runner chosen = choose_runner(server);
  if (chosen != KRAKEN_RUNNER_HARNESS && !setup->replay)
    sanitizers_warm_up();
  setup->runner = server->afl_map_size ? KRAKEN_RUNNER_AFL : chosen;
  server->engine->dispatcher.base_ns = runners[chosen].base_ns;
  if ((setup->replay && chosen == KRAKEN_RUNNER_REWIND) || (setup->faults_only && server->loops))
    chosen = KRAKEN_RUNNER_FORK;
  if (!(server->reset_pins = dlsym(RTLD_DEFAULT, PIN_RESET_NAME)))
    server->reset_pins = leave_unpinned;
  // AFL++'s forkserver makes the replays, and it does not reset them. A server has timers running.
  if (!server->afl_map_size && !socket_hooks())
    server->reset_pins();
  signal(SIGCHLD, SIG_DFL); // if it were ignored, there would be no status to wait for
  children_announce_forkserver();
  preload_activate(server);
  leftovers_begin(setup->input_path);
  fflush(NULL);
  if (!setup->replay)
    server_silence_stderr();

  uint64_t cpu_ns = cpu_so_far_ns(server);
  for (;;) {
    server_await_batch(server);
    if (runners[chosen].run_batch(server))
      return;
    uint64_t before = cpu_ns;
    cpu_ns = cpu_so_far_ns(server);
    server->channel->stats.cpu_ns = cpu_ns > before ? cpu_ns - before : 0;
  }
}
