// This file enforces the limits on time and memory, from outside the target.
#include "host/host.h"
#include "system_calls.h"

#include <signal.h>
#include <unistd.h>

enum {
  CHECK_MS = 10,
  CLOSE_CHECK_MS = 4,   // while one run goes on
  LONGEST_GAP_MS = 100, // more than this between checks means that we were suspended too
  LOOP_MS = 25,         // for a hang to go round its loop, between the two signals
  GRACE_MS = 250,       // for a run to record its stack
  CHILDREN_MS = 20,     // between looks at the memory of the processes that a run has started
  SETUP_MS = 120000,
  STUCK_MS = 5000, // with no progress, beyond the limit for a run
};

uint64_t clock_ns(clockid_t clock) {
  struct timespec now = {0};
  clock_gettime(clock, &now);
  return (uint64_t)now.tv_sec * 1000 * NS_PER_MS + (uint64_t)now.tv_nsec;
}

// The pid may come from memory that the target can write.
static void kill_if_ours(pid_t pid) {
  if (process_is_descendant(pid))
    kill(pid, SIGKILL);
}

// The children of a run that was ended could otherwise go on for ever.
static void finish_ending(struct watchdog *watchdog) {
  for (uint32_t i = 0; watchdog->signals && i < watchdog->threads.count; i++) {
    struct thread thread = watchdog->threads.items[i];
    if (thread.id == thread.process && thread.id != watchdog->signalled &&
        !process_is_descendant_of(thread.id, watchdog->signalled))
      kill_if_ours(thread.id);
  }
  watchdog->signals = 0;
}

void watchdog_start(struct watchdog *watchdog, struct kraken_request limits) {
  watchdog->limits = limits;
  watchdog->checked_ns = clock_ns(CLOCK_MONOTONIC);
  watchdog->spent_ns = watchdog->cpu_ns = 0;
  finish_ending(watchdog);
}

// Waiting for a busy machine's processor is not the run's fault; sleeping is. The main thread may
// sleep while another thread or a child does the work.
static uint64_t chargeable_ns(struct watchdog *watchdog, pid_t pid, uint64_t elapsed) {
  pid_t runnable = pid > 0 ? threads_find_runnable(pid) : 0, previous = watchdog->running;
  clockid_t cpu_clock = 0;
  watchdog->running = runnable ? runnable : pid;
  if (pid <= 0 || clock_getcpuclockid(watchdog->running, &cpu_clock) != 0)
    return elapsed;
  uint64_t before = watchdog->cpu_ns;
  watchdog->cpu_ns = clock_ns(cpu_clock);
  if (before && previous != watchdog->running) // two processes' clocks cannot be compared
    return elapsed;
  uint64_t used = before ? watchdog->cpu_ns - before : 0;
  return runnable && used < elapsed ? used : elapsed;
}

// `offender` is the run's process, or one that it has started.
static void end_run(struct watchdog *watchdog, pid_t pid, pid_t offender,
                    enum kraken_outcome kill_reason) {
  if (!watchdog->signals || watchdog->signalled != pid) {
    finish_ending(watchdog);
    watchdog->watch->kill_reason = kill_reason;
    __atomic_store_n(&watchdog->watch->kill_sequence, watchdog->sequence, __ATOMIC_SEQ_CST);
    watchdog->signalled = pid;
    threads_list(&watchdog->threads, pid);
    watchdog->stuck = threads_find_stuck(&watchdog->threads, offender);
  }
  // The next step is due when the run has had its time, or the machine has been busy for too long.
  uint64_t due_ms = watchdog->signals == 1 ? LOOP_MS : GRACE_MS;
  if (watchdog->signals && watchdog->spent_ns < watchdog->signalled_spent_ns + due_ms * NS_PER_MS &&
      watchdog->checked_ns < watchdog->signalled_ns + GRACE_MS * NS_PER_MS)
    return;
  watchdog->signalled_ns = watchdog->checked_ns;
  watchdog->signalled_spent_ns = watchdog->spent_ns;
  if (++watchdog->signals > 2)
    kill_if_ours(pid);
  else if (process_is_descendant(pid))
    syscall(SYS_tgkill, watchdog->stuck.process, watchdog->stuck.id, KRAKEN_KILL_SIGNAL);
}

// This returns a process of the run that has passed the memory limit, or 0.
static pid_t find_over_memory_limit(struct watchdog *watchdog, pid_t pid) {
  if (process_own_bytes(pid) > watchdog->memory_limit)
    return pid;
  if (watchdog->signals || watchdog->spent_ns < CHILDREN_MS * NS_PER_MS ||
      watchdog->checked_ns < watchdog->listed_ns + CHILDREN_MS * NS_PER_MS)
    return 0;
  watchdog->listed_ns = watchdog->checked_ns;
  threads_list(&watchdog->threads, pid);
  for (uint32_t i = 0; i < watchdog->threads.count; i++) {
    struct thread thread = watchdog->threads.items[i];
    if (thread.id == thread.process && process_own_bytes(thread.id) > watchdog->memory_limit)
      return thread.id;
  }
  return 0;
}

int watchdog_check(struct watchdog *watchdog) {
  const volatile struct kraken_watch *watch = watchdog->watch;
  uint64_t now = clock_ns(CLOCK_MONOTONIC), elapsed = now - watchdog->checked_ns;
  uint64_t sequence = watch->sequence;
  pid_t pid = watch->pid;
  bool moved = sequence != watchdog->sequence;
  watchdog->checked_ns = now;
  watchdog->sequence = sequence;
  watchdog->setup_ns = watch->setting_up ? watchdog->setup_ns + elapsed : 0;
  if (moved || (watchdog->setup_ns && watchdog->setup_ns < SETUP_MS * NS_PER_MS))
    watchdog->spent_ns = watchdog->cpu_ns = 0;
  else if (elapsed <= LONGEST_GAP_MS * NS_PER_MS)
    watchdog->spent_ns += chargeable_ns(watchdog, pid, elapsed);

  uint64_t limit_ms =
      watch->long_timeout ? watchdog->limits.hang_limit_ms : watchdog->limits.run_limit_ms;
  pid_t over_limit = find_over_memory_limit(watchdog, pid);
  bool is_ending = watchdog->signals && !moved && watchdog->signalled == pid;
  if (over_limit)
    end_run(watchdog, pid, over_limit, KRAKEN_OUT_OF_MEMORY);
  else if (sequence % 2 && (watchdog->spent_ns >= limit_ms * NS_PER_MS ||
                            (is_ending && watch->kill_reason == KRAKEN_OUT_OF_MEMORY)))
    end_run(watchdog, pid, pid, KRAKEN_TIMED_OUT);
  else
    finish_ending(watchdog);
  if (watchdog->spent_ns > ((uint64_t)watchdog->limits.hang_limit_ms + STUCK_MS) * NS_PER_MS)
    return -1;
  return moved ? CHECK_MS : CLOSE_CHECK_MS;
}
