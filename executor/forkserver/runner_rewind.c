// The rewind runner has one child run main() for input after input, and restores its memory in
// between. A run that the child cannot finish, and every new crash, is made again in a plain fork,
// and only the fork's result counts.
#include "forkserver/outcome.h"
#include "forkserver/sanitizers.h"
#include "forkserver/server.h"
#include "rewind/child.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum kraken_fallback rewind_prepare(struct server *server) {
  const struct kraken_setup *setup = &server->channel->setup;
  struct asan_layout asan = sanitizers_find_asan();
  if (!sanitizers_allow_rewinding(setup) ||
      (setup->sanitizers & KRAKEN_SANITIZER_ADDRESS && !asan.shadow_offset))
    return KRAKEN_FALLBACK_SANITIZER;
  struct rewinder *r = mmap(NULL, sizeof *r, PROT_READ | PROT_WRITE,
                            MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (r == MAP_FAILED)
    return KRAKEN_FALLBACK_UNSUPPORTED;
  prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0); // or one byte would dirty 512 pages
  r->server = server;
  r->snapshot.shadow_offset = asan.shadow_offset;
  r->sanitizer_code = (struct range){asan.code_start, asan.code_end};
  server->rewinder = r;
  selfcheck_begin(&r->selfcheck);
  return KRAKEN_FALLBACK_NONE;
}

// Like a runner, each of these returns true in a process that must go on to run main().

static bool run_again(struct server *server, int *status) {
  engine_discard_run(server->engine);
  return run_in_fork(server, status);
}

static uint64_t digest_of(const struct server *server, int status) {
  return hash_mix(coverage_digest(&server->engine->coverage), (uint64_t)status);
}

// If two forks differ, the target is unstable, and a difference from the rewound run says nothing.
static bool check(struct server *server, int *status) {
  struct rewinder *r = server->rewinder;
  uint64_t rewound = digest_of(server, r->status), start = cpu_ticks();
  if (run_again(server, status))
    return true;
  if (r->ticks && !server->channel->setup.repeatable)
    selfcheck_count_timing(&r->selfcheck, r->ticks < cpu_ticks() - start);
  uint64_t forked = digest_of(server, *status);
  enum kraken_outcome outcome = outcome_of_process(server, *status);
  bool comparable = forked != rewound && outcome < KRAKEN_CRASHED;
  if (comparable && run_again(server, status))
    return true;
  bool agrees = comparable ? digest_of(server, *status) != forked : outcome != KRAKEN_CRASHED;
  selfcheck_count_check(&r->selfcheck, agrees);
  return false;
}

static bool redo(struct server *server, int *status, bool lost_child) {
  struct rewinder *r = server->rewinder;
  // Threads and processes are started with all signals blocked, so the filter's signal kills.
  bool by_filter = lost_child && WIFSIGNALED(*status) && WTERMSIG(*status) == SIGSYS;
  bool crashed =
      lost_child ? server->engine->crash.info.signal && !by_filter : r->refused == SYS_tgkill;
  bool died = (lost_child && !by_filter) || crashed;
  if (!died)
    server->channel->setup.fallback_call = lost_child ? KRAKEN_NONE : (uint32_t)r->refused;
  selfcheck_count_redo(&r->selfcheck, died ? KRAKEN_FALLBACK_DEATHS : KRAKEN_FALLBACK_SYSTEM_CALL,
                       lost_child);
  if (run_again(server, status))
    return true;
  if (crashed && outcome_of_process(server, *status) != KRAKEN_CRASHED && WIFEXITED(*status))
    selfcheck_count_check(&r->selfcheck, false);
  return false;
}

static bool finish_for_child(struct server *server, int status) {
  bool lost_child = !WIFSTOPPED(status);
  // A second try would double the wait, and a hang is replayed anyway before it is a bug.
  if (!lost_child || outcome_of_process(server, status) != KRAKEN_TIMED_OUT) {
    bool checking = !lost_child && server->rewinder->child_request == REQUEST_CHECK;
    if (checking ? check(server, &status) : redo(server, &status, lost_child))
      return true;
  }
  engine_finish_run(server->engine, outcome_of_process(server, status));
  return false;
}

static bool fall_back(struct server *server) {
  if (server->child) {
    kill(server->child, SIGKILL);
    server_wait(server->child, 0);
    server->child = 0;
  }
  server->channel->setup.fallback = server->rewinder->selfcheck.fallback;
  if (!server->afl_map_size)
    server->channel->setup.runner = KRAKEN_RUNNER_FORK;
  return run_batch_by_forking(server);
}

bool run_batch_by_rewinding(struct server *server) {
  struct rewinder *r = server->rewinder;
  struct engine *engine = server->engine;
  while (engine->dispatcher.phase != ENGINE_IDLE) {
    if (r->selfcheck.fallback && engine->dispatcher.phase == ENGINE_READY)
      return fall_back(server);
    r->child_request = REQUEST_NONE;
    if (server->child) {
      server->channel->watch.pid = server->child;
      kill(server->child, SIGCONT);
    } else if (!(server->child = server_fork(server))) {
      rewinder_serve(r);
      run_in_this_process(server);
      return true;
    }
    int status = server_wait(server->child, WUNTRACED);
    if (WIFSTOPPED(status) && r->child_request == REQUEST_NONE)
      continue;
    if (!WIFSTOPPED(status))
      server->child = 0;
    if (engine->dispatcher.phase == ENGINE_WAITING) {
      if (finish_for_child(server, status))
        return true;
    } else if (status) { // between runs, so no fork can confirm it
      crash_state_clear(&engine->crash);
      selfcheck_count_redo(&r->selfcheck, KRAKEN_FALLBACK_DEATHS, true);
      if (engine->dispatcher.phase == ENGINE_SEARCHING)
        engine_recover(engine, KRAKEN_RAN);
    }
  }
  return false;
}
