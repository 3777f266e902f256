// One child calls the harness for input after input, with no system call in between. It stops
// itself at the end of a batch, so it needs no descriptor that the target could close.
#include "forkserver/server.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
  // A fresh child sheds leaks and leftover state, at the price of a first, slow run.
  BATCHES_PER_CHILD = 256,
  GROWTH_PER_CHILD_KIB = 256 << 10,
};

static long peak_kib(void) {
  struct rusage usage = {0};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

// Returns a flag that reads as false in any process that the target forks from this one.
static volatile bool *mark_this_process(void) {
  bool *flag = mmap(NULL, KRAKEN_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (flag == MAP_FAILED)
    server_fail("cannot map memory");
  madvise(flag, KRAKEN_PAGE, MADV_WIPEONFORK);
  *flag = true;
  return flag;
}

static _Noreturn void be_child(struct server *server) {
  const volatile bool *is_original = mark_this_process();
  const bool replay = server->channel->setup.replay;
  const long limit_kib = peak_kib() + GROWTH_PER_CHILD_KIB;
  bool first = true;
  for (int batch = 1;; batch++) {
    for (const struct run *run; (run = engine_next(server->engine)); first = false) {
      if (first)
        server->channel->watch.patient = true; // harnesses often set up on their first call
      images_set_gates(&server->images, run->traced);
      server->reset_pins();
      int verdict = server->harness->run(run->input.data, run->input.size);
      if (!*is_original)
        _exit(0);
      images_flush(&server->images);
      engine_finish_run(server->engine, verdict == -1 ? KRAKEN_REJECTED : KRAKEN_RAN);
      if (replay)
        _exit(0);
    }
    if (batch == BATCHES_PER_CHILD || peak_kib() > limit_kib)
      _exit(0);
    kill(getpid(), SIGSTOP);
  }
}

bool run_batch_in_harness(struct server *server) {
  struct engine *engine = server->engine;
  while (engine->executor.phase != ENGINE_IDLE) {
    if (server->child)
      kill(server->child, SIGCONT);
    else if (!(server->child = server_fork(server)))
      be_child(server);
    int status = server_wait(server->child, WUNTRACED);
    if (WIFSTOPPED(status))
      continue;
    server->child = 0;
    if (engine->executor.phase == ENGINE_WAITING)
      engine_finish_run(engine, server_outcome(server, status));
    else if (engine->executor.phase == ENGINE_THINKING)
      engine_recover(engine, server_outcome(server, status));
  }
  return false;
}
