#include "host/host.h"

#include <signal.h>

enum {
  CHECK_MS = 10,
  CLOSE_CHECK_MS = 4,   // while one run goes on
  LONGEST_GAP_MS = 100, // more than this between checks means that we were suspended too
  LOOP_MS = 25,         // for a hang to go round its loop, between the two signals
  GRACE_MS = 250,       // for a run to record its stack
  SETUP_MS = 120000,
  STUCK_MS = 5000, // with no progress, beyond the limit for a run
};

uint64_t clock_ns(clockid_t clock) {
  struct timespec now = {0};
  clock_gettime(clock, &now);
  return (uint64_t)now.tv_sec * 1000 * NS_PER_MS + (uint64_t)now.tv_nsec;
}

void watchdog_start(struct watchdog *watchdog, struct kraken_request limits) {
  watchdog->limits = limits;
  watchdog->checked_ns = clock_ns(CLOCK_MONOTONIC);
  watchdog->spent_ns = watchdog->cpu_ns = watchdog->signals = 0;
}

// Waiting for a busy machine's processor is not the run's fault; sleeping is.
static uint64_t chargeable_ns(struct watchdog *watchdog, pid_t pid, uint64_t elapsed) {
  struct process process;
  clockid_t cpu_clock = 0;
  if (!process_read(pid, &process) || clock_getcpuclockid(pid, &cpu_clock) != 0)
    return elapsed;
  uint64_t before = watchdog->cpu_ns;
  watchdog->cpu_ns = clock_ns(cpu_clock);
  uint64_t used = before ? watchdog->cpu_ns - before : 0;
  return process.state == 'R' && used < elapsed ? used : elapsed;
}

// The pid comes from memory that the target can write.
static void send_signal(pid_t pid, int number) {
  if (process_is_descendant(pid))
    kill(pid, number);
}

static void end_run(struct watchdog *watchdog, pid_t pid, enum kraken_outcome verdict) {
  if (!watchdog->signals || watchdog->signalled != pid) {
    watchdog->watch->verdict = verdict;
    __atomic_store_n(&watchdog->watch->verdict_for, watchdog->clock, __ATOMIC_SEQ_CST);
    watchdog->signalled = pid;
    watchdog->signals = 0;
  }
  // The next step is due when the run has had its time, or the machine has been busy for too long.
  uint64_t due_ms = watchdog->signals == 1 ? LOOP_MS : GRACE_MS;
  if (watchdog->signals && watchdog->spent_ns < watchdog->signalled_spent_ns + due_ms * NS_PER_MS &&
      watchdog->checked_ns < watchdog->signalled_ns + GRACE_MS * NS_PER_MS)
    return;
  watchdog->signalled_ns = watchdog->checked_ns;
  watchdog->signalled_spent_ns = watchdog->spent_ns;
  send_signal(pid, ++watchdog->signals <= 2 ? KRAKEN_VERDICT_SIGNAL : SIGKILL);
}

int watchdog_check(struct watchdog *watchdog) {
  const volatile struct kraken_watch *watch = watchdog->watch;
  uint64_t now = clock_ns(CLOCK_MONOTONIC), elapsed = now - watchdog->checked_ns;
  uint64_t clock = watch->clock;
  pid_t pid = watch->pid;
  bool moved = clock != watchdog->clock;
  watchdog->checked_ns = now;
  watchdog->clock = clock;
  watchdog->setup_ns = watch->setting_up ? watchdog->setup_ns + elapsed : 0;
  if (moved || (watchdog->setup_ns && watchdog->setup_ns < SETUP_MS * NS_PER_MS))
    watchdog->spent_ns = watchdog->cpu_ns = 0;
  else if (elapsed <= LONGEST_GAP_MS * NS_PER_MS)
    watchdog->spent_ns += chargeable_ns(watchdog, pid, elapsed);

  uint64_t limit_ms =
      watch->patient ? watchdog->limits.hang_limit_ms : watchdog->limits.run_limit_ms;
  if (process_own_bytes(pid) > watchdog->memory_limit)
    end_run(watchdog, pid, KRAKEN_OUT_OF_MEMORY);
  else if (clock % 2 && watchdog->spent_ns >= limit_ms * NS_PER_MS)
    end_run(watchdog, pid, KRAKEN_TIMED_OUT);
  else
    watchdog->signals = 0;
  if (watchdog->spent_ns > ((uint64_t)watchdog->limits.hang_limit_ms + STUCK_MS) * NS_PER_MS)
    return -1;
  return moved ? CHECK_MS : CLOSE_CHECK_MS;
}
