// The harness runner has one child call the harness for input after input, with no system call in
// between. The child stops itself at the end of a batch, so it needs no descriptor that the target
// could close.
//
// A child survives a known crash by jumping back to its loop. After that, a fault or a find in it
// counts only if it happens in a fresh child too.
#include "forkserver/afl_loop.h"
#include "forkserver/harness.h"
#include "forkserver/kernel.h"
#include "forkserver/outcome.h"
#include "forkserver/sanitizers.h"
#include "forkserver/server.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
  // A fresh child sheds leaks and leftover state, at the price of a first, slow run.
  BATCHES_PER_CHILD = 256,
  GROWTH_PER_CHILD_KIB = 256 << 10,
  // These bound what a crash's leftovers can cost.
  CRASHES_PER_CHILD = 256,
  RUNS_AFTER_A_CRASH = 2000,
  MOST_UNCONFIRMED_FAULTS = 3,
};

// This says where a child goes on after a known crash, and how many it has survived. None of it is
// on the stack, which the crashed run may have overwritten.
static struct {
  void *loop[5]; // for __builtin_setjmp
  struct server *server;
  const volatile bool *is_original;
  uint32_t crashes, runs_since;
} survival;

static long peak_kib(void) {
  struct rusage usage = {0};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

// This jumps back to the loop after a known crash. Past the limit it returns, and the child exits.
// So a child that crashes again after every jump cannot loop for ever.
static void survive(struct server *server) {
  if (++survival.crashes <= CRASHES_PER_CHILD)
    __builtin_longjmp(survival.loop, 1);
}

static enum kraken_outcome call_harness(struct server *server, const struct run *run) {
  deliver_input(&server->delivery, run->input, false);
  images_set_tracing(&server->images, run->traced);
  server->reset_pins();
  return harness_call(server, run) == -1 ? KRAKEN_REJECTED : KRAKEN_RAN;
}

// This starts with the run that is waiting, if there is one, and returns at the end of the batch.
static __attribute__((noinline)) void run_inputs(void) {
  static bool has_run;
  struct server *server = survival.server;
  const volatile bool *is_original = survival.is_original;
  struct engine *engine = server->engine;
  const struct dispatcher *dispatcher = &engine->dispatcher;
  const struct run *run = dispatcher->phase == ENGINE_WAITING ? &dispatcher->run : NULL;
  for (bool is_retry = run && !run->fresh; run || (run = engine_next(engine)); run = NULL) {
    if (engine->faults.survived_crash && run->fresh)
      kernel_exit(0);
    if (!has_run) { // harnesses often set up on their first call
      harness_set_up_late(server);
      server->channel->watch.long_timeout = has_run = true;
    }
    enum kraken_outcome outcome = call_harness(server, run);
    if (!*is_original)
      kernel_exit(0);
    images_flush(&server->images);
    if (outcome_is_crash_elsewhere(server)) {
      if (!engine->crash.exception) // An exception does the interpreter no harm.
        kernel_exit(0);             // the forkserver finds the crash info
      outcome = KRAKEN_CRASHED;
    }
    engine->faults.unconfirmed_faults += is_retry;
    is_retry = false;
    engine_finish_run(engine, outcome);
    if (server->channel->setup.replay ||
        (engine->faults.survived_crash && ++survival.runs_since == RUNS_AFTER_A_CRASH))
      kernel_exit(0);
  }
}

// This cannot return, since the frames of its callers may have been overwritten.
static __attribute__((noinline)) _Noreturn void finish_batch_after_crash(void) {
  struct engine *engine = survival.server->engine;
  engine_finish_run(engine, KRAKEN_CRASHED);
  engine->faults.survived_crash = true;
  survival.runs_since = 0;
  run_inputs();
  kernel_exit(0);
}

static __attribute__((noinline)) void run_batch(void) {
  if (__builtin_setjmp(survival.loop))
    finish_batch_after_crash();
  run_inputs();
}

static _Noreturn void be_child(struct server *server) {
  survival.server = server;
  survival.is_original = server_mark_process();
  const long limit_kib = peak_kib() + GROWTH_PER_CHILD_KIB;
  struct faults *faults = &server->engine->faults;
  faults->survived_crash = false;
  sanitizers_clear_report_file();
  // A sanitizer does not expect to go on after its report.
  if (!server->channel->setup.sanitizers && faults->unconfirmed_faults < MOST_UNCONFIRMED_FAULTS)
    server->survive = survive;
  for (int batch = 1;; batch++) {
    run_batch();
    if (batch == BATCHES_PER_CHILD || peak_kib() > limit_kib)
      kernel_exit(0);
    kill(getpid(), SIGSTOP);
  }
}

// The next child takes up a run that is left waiting.
static void finish_for_child(struct server *server, int status) {
  struct engine *engine = server->engine;
  enum kraken_outcome outcome = outcome_of_process(server, status);
  bool doubtful =
      engine->faults.survived_crash && (outcome >= KRAKEN_CRASHED || engine->dispatcher.run.fresh);
  if (engine->dispatcher.phase == ENGINE_SEARCHING)
    engine_recover(engine, outcome);
  else if (engine->dispatcher.phase == ENGINE_WAITING && doubtful)
    engine_discard_run(engine);
  else if (engine->dispatcher.phase == ENGINE_WAITING)
    engine_finish_run(engine, outcome);
}

bool run_batch_in_harness(struct server *server) {
  struct engine *engine = server->engine;
  while (engine->dispatcher.phase != ENGINE_IDLE) {
    if (server->child) {
      kill(server->child, SIGCONT);
    } else if (!(server->child = server_fork(server))) {
      if (server->loops)
        return afl_loop_begin(server), true;
      be_child(server);
    }
    int status = server_wait(server->child, WUNTRACED);
    if (WIFSTOPPED(status))
      continue;
    server->child = 0;
    finish_for_child(server, status);
  }
  return false;
}
