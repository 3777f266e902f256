// This file replaces the clocks. A clock starts at a fixed time, and gains a microsecond whenever
// it is read. So that waiting still ends, real time is added too, but in steps longer than a run.
#include "pin/pin.h"

#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

enum { NS_PER_S = 1000000000, NS_PER_READ = 1000, REAL_STEP_NS = 100000000 };

static const int64_t first_date_s = 1767225600; // 2026-01-01
static const int64_t first_uptime_s = 1000;

// A pinned clock counts its reads, and remembers the real time of the first.
struct clock {
  int64_t reads, first_real_ns;
};

// A harness keeps its state from run to run, so for it the second must never go back.
static struct clock calendar, steady;

void pin_reset_clocks(void) { calendar = (struct clock){0}; }

static int64_t to_ns(struct timespec time) { return time.tv_sec * NS_PER_S + time.tv_nsec; }
static struct timespec from_ns(int64_t ns) {
  return (struct timespec){ns / NS_PER_S, ns % NS_PER_S};
}

static int64_t real_ns(clockid_t id) {
  struct timespec now = {0};
  syscall(SYS_clock_gettime, id, &now);
  return to_ns(now);
}

static bool is_calendar(clockid_t id) {
  return id == CLOCK_REALTIME || id == CLOCK_REALTIME_COARSE || id == CLOCK_TAI;
}

static int64_t pinned_ns(clockid_t id) {
  struct clock *clock = is_calendar(id) ? &calendar : &steady;
  int64_t now = real_ns(CLOCK_MONOTONIC), unset = 0;
  __atomic_compare_exchange_n(&clock->first_real_ns, &unset, now, false, __ATOMIC_RELAXED,
                              __ATOMIC_RELAXED);
  int64_t steps = (now - clock->first_real_ns) / REAL_STEP_NS;
  return (is_calendar(id) ? first_date_s : first_uptime_s) * NS_PER_S + steps * REAL_STEP_NS +
         __atomic_add_fetch(&clock->reads, 1, __ATOMIC_RELAXED) * NS_PER_READ;
}

void kraken_pin_skip(int64_t ns) {
  int64_t now = real_ns(CLOCK_MONOTONIC);
  struct clock *const clocks[] = {&calendar, &steady};
  for (int i = 0; i < 2; i++) {
    int64_t steps = clocks[i]->first_real_ns ? (now - clocks[i]->first_real_ns) / REAL_STEP_NS : 0;
    clocks[i]->reads += (steps * REAL_STEP_NS + ns) / NS_PER_READ;
    clocks[i]->first_real_ns = 0;
  }
}

// This reads a pinned clock. The clocks of other processes and of devices stay real.
EXPORT int clock_gettime(clockid_t id, struct timespec *now) {
  if (id < 0 || id > CLOCK_TAI)
    return (int)syscall(SYS_clock_gettime, id, now);
  *now = from_ns(pinned_ns(id));
  return 0;
}

// This reads the pinned calendar clock, for C11's interface.
EXPORT int timespec_get(struct timespec *now, int base) {
  return base == TIME_UTC && clock_gettime(CLOCK_REALTIME, now) == 0 ? base : 0;
}

#if __GLIBC_PREREQ(2, 31)
typedef void zone_type;
#else
typedef struct timezone zone_type;
#endif

// This reads the pinned calendar clock, in microseconds.
EXPORT int gettimeofday(struct timeval *restrict now, zone_type *restrict zone) {
  struct timeval *volatile maybe_null = now; // whatever the header says
  struct timespec pinned = from_ns(pinned_ns(CLOCK_REALTIME));
  if (maybe_null)
    *maybe_null = (struct timeval){pinned.tv_sec, pinned.tv_nsec / 1000};
  if (zone)
    *(struct timezone *)zone = (struct timezone){0};
  return 0;
}

// This reads the pinned calendar clock, in seconds.
EXPORT time_t time(time_t *out) {
  time_t now = pinned_ns(CLOCK_REALTIME) / NS_PER_S;
  if (out)
    *out = now;
  return now;
}

// This gives the pinned calendar clock's progress as the processor time.
EXPORT clock_t clock(void) {
  return (pinned_ns(CLOCK_REALTIME) - first_date_s * NS_PER_S) / (NS_PER_S / CLOCKS_PER_SEC);
}

// The kernel waits by the real clocks. Which one a deadline is on shows in its size.
static struct timespec real_deadline(const struct timespec *deadline) {
  if (deadline->tv_sec <= 0 || deadline->tv_sec > 2 * first_date_s || deadline->tv_nsec < 0 ||
      deadline->tv_nsec >= NS_PER_S)
    return *deadline;
  clockid_t id = deadline->tv_sec > first_date_s / 2 ? CLOCK_REALTIME : CLOCK_MONOTONIC;
  int64_t left = to_ns(*deadline) - pinned_ns(id);
  return from_ns(real_ns(id) + (left > 0 ? left : 0));
}

// This waits for a condition until the real time that matches a pinned deadline.
EXPORT int pthread_cond_timedwait(pthread_cond_t *restrict condition,
                                  pthread_mutex_t *restrict lock,
                                  const struct timespec *restrict deadline) {
  struct timespec real = real_deadline(deadline);
  // The plain name may lead to the version for programs from before 2003.
  __typeof__(&pthread_cond_timedwait) wait =
      dlvsym(RTLD_NEXT, "pthread_cond_timedwait", "GLIBC_2.3.2");
  return wait(condition, lock, &real);
}

// This does the same, on the clock that the caller names.
EXPORT int pthread_cond_clockwait(pthread_cond_t *restrict condition,
                                  pthread_mutex_t *restrict lock, clockid_t id,
                                  const struct timespec *restrict deadline) {
  struct timespec real = real_deadline(deadline);
  return NEXT(pthread_cond_clockwait)(condition, lock, id, &real);
}

// This waits for a mutex until the real time that matches a pinned deadline.
EXPORT int pthread_mutex_timedlock(pthread_mutex_t *restrict lock,
                                   const struct timespec *restrict deadline) {
  struct timespec real = real_deadline(deadline);
  return NEXT(pthread_mutex_timedlock)(lock, &real);
}

// This waits for a semaphore until the real time that matches a pinned deadline.
EXPORT int sem_timedwait(sem_t *restrict semaphore, const struct timespec *restrict deadline) {
  struct timespec real = real_deadline(deadline);
  return NEXT(sem_timedwait)(semaphore, &real);
}

// This sleeps for real, and converts an absolute deadline from pinned time.
EXPORT int clock_nanosleep(clockid_t id, int flags, const struct timespec *until,
                           struct timespec *left) {
  struct timespec real = flags & TIMER_ABSTIME ? real_deadline(until) : *until;
  return NEXT(clock_nanosleep)(id, flags, &real, left);
}
