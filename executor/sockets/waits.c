// This file replaces the functions that wait and sleep. A wait that would block shows that the
// server is idle: the first takes the snapshot, and in a rewound run each lets the client go on.
#undef _FORTIFY_SOURCE
#include "forkserver/crash_handler.h"
#include "pin/pin.h"
#include "rewind/child.h"
#include "sockets/sockets.h"

#include <dlfcn.h>
#include <limits.h>
#include <linux/futex.h>

enum {
  NS_PER_MS = 1000000,
  NS_PER_S = 1000000000,
  FOR_EVER = -1,
  // Event loops put work off with short timers, so a few of those fire before the next message.
  SHORT_TIMER_NS = 10 * NS_PER_MS,
  MOST_SHORT_TIMERS = 2,
  MOST_EMPTY_LOOKS = 32, // a thread that finds nothing so often, without waiting, is idle
  MOST_SKIPPED_SLEEPS = 16,
  MOST_WATCHED = 64,
};

// This says what a wait could be woken by. A later one counts for more.
enum awaited { AWAITS_OTHER, AWAITS_OTHER_LISTENER, AWAITS_CLIENT };

// A wait is a call of poll(), select() or epoll_wait(), which may be made several times.
struct wait {
  int (*call)(const struct wait *wait, int64_t timeout_ns);
  enum awaited (*look)(const struct wait *wait);
  int64_t timeout_ns;
  const sigset_t *mask;
  void *items;
  int count, instance;
};

// This is what a thread has done since something last happened for it.
static THREAD_LOCAL struct {
  bool serves_client, has_polled_client;
  uint32_t empty_looks, short_timers, skipped_sleeps;
} thread;

void waits_note_progress(void) {
  thread.serves_client = true;
  thread.has_polled_client = false;
  thread.empty_looks = thread.short_timers = thread.skipped_sleeps = 0;
}

void waits_skip_time(int64_t ns) {
  static __typeof__(&kraken_pin_skip) skip;
  static bool has_looked;
  if (!has_looked) {
    skip = dlsym(RTLD_DEFAULT, PIN_SKIP_NAME);
    has_looked = true;
  }
  if (skip)
    skip(ns);
}

static bool is_in_run(void) { return emulation.has_snapshot && emulation.server->is_in_run; }

// The forkserver's own calls must be left alone.
static bool is_emulated(void) {
  return emulation.server && (!emulation.has_snapshot || emulation.server->is_in_run);
}

static void step_or_end_run(void) {
  if (!client_step())
    rewinder_end_run(emulation.server, -1);
}

static void count_waiter(int change) {
  __atomic_add_fetch(&emulation.run->waiters, change, __ATOMIC_SEQ_CST);
}

// This is for a thread that looks for work again and again, and never blocks.
static void idle_for_one_step(void) {
  uint32_t steps = emulation.run->steps;
  if (!emulation.has_snapshot) {
    snapshot_take_here();
  } else if (emulation.is_rewound) {
    step_or_end_run();
  } else {
    count_waiter(1);
    KERNEL(futex, &emulation.run->steps, FUTEX_WAIT, steps);
    count_waiter(-1);
  }
}

// This returns false if the thread is really to sleep.
static bool skip_sleep(int64_t ns) {
  bool serves_client = is_in_run() && thread.serves_client;
  bool is_idle =
      thread.has_polled_client || (serves_client && thread.skipped_sleeps++ >= MOST_SKIPPED_SLEEPS);
  if (!is_idle && !serves_client)
    return false;
  thread.has_polled_client = false;
  if (is_idle)
    idle_for_one_step();
  waits_skip_time(ns);
  return true;
}

static int block(const struct wait *wait, int64_t timeout_ns) {
  count_waiter(1);
  int ready = wait->call(wait, timeout_ns);
  count_waiter(-1);
  return ready;
}

// The server listens elsewhere. Ending it now spares the user the time limit for a start.
static void check_for_other_listener(enum awaited awaited) {
  if (awaited == AWAITS_OTHER_LISTENER && !emulation.has_snapshot && !emulation.run->is_listening) {
    emulation.report->has_given_up = true;
    kernel_exit(EXIT_FAILURE);
  }
}

static int wait_for(const struct wait *wait) {
  int64_t timeout_ns = wait->timeout_ns;
  if (!is_emulated())
    return wait->call(wait, timeout_ns);
  for (;;) {
    int ready = wait->call(wait, 0);
    if (ready) {
      thread.empty_looks = thread.short_timers = 0;
      return ready;
    }
    enum awaited awaited = wait->look(wait);
    if (!timeout_ns) {
      thread.has_polled_client |= awaited == AWAITS_CLIENT;
      if (awaited == AWAITS_CLIENT && ++thread.empty_looks % MOST_EMPTY_LOOKS == 0)
        idle_for_one_step();
      return 0;
    }
    bool has_timer = timeout_ns != FOR_EVER;
    if (awaited != AWAITS_CLIENT) {
      check_for_other_listener(awaited);
      if (has_timer && skip_sleep(timeout_ns))
        return 0;
    } else if (has_timer && timeout_ns <= SHORT_TIMER_NS &&
               thread.short_timers++ < MOST_SHORT_TIMERS) {
      return waits_skip_time(timeout_ns), 0;
    }
    thread.has_polled_client = false;
    if (awaited == AWAITS_CLIENT && !emulation.has_snapshot) {
      snapshot_take_here();
      thread.short_timers = MOST_SHORT_TIMERS;
    } else if (emulation.is_rewound) {
      step_or_end_run();
    } else {
      ready = block(wait, awaited == AWAITS_CLIENT ? FOR_EVER : timeout_ns);
      thread.short_timers = 0;
      return ready;
    }
  }
}

static enum awaited awaited_at(int descriptor, enum awaited so_far) {
  const struct endpoint *endpoint = so_far == AWAITS_CLIENT ? NULL : endpoint_at(descriptor);
  if (endpoint_has_client(endpoint))
    return AWAITS_CLIENT;
  return endpoint && endpoint->role == ROLE_LISTENER ? AWAITS_OTHER_LISTENER : so_far;
}

static int64_t ns_of(const struct timespec *time) {
  if (!time || time->tv_sec > INT_MAX)
    return FOR_EVER;
  return time->tv_sec * NS_PER_S + time->tv_nsec;
}

static int64_t ns_of_ms(int ms) { return ms < 0 ? FOR_EVER : (int64_t)ms * NS_PER_MS; }

#define TIMESPEC_OR_NULL(ns)                                                                       \
  ((ns) < 0 ? NULL : &(struct timespec){(ns) / NS_PER_S, (ns) % NS_PER_S})

// The crash handler's signals must get through, whatever mask a wait asks for.
#define MASK_OF(wait) ((wait)->mask ? (sigset_t[]){crash_handler_unblock((wait)->mask)} : NULL)

// ---- epoll ----

static int call_epoll(const struct wait *wait, int64_t timeout_ns) {
  int64_t ms = timeout_ns < 0 ? -1 : (timeout_ns + NS_PER_MS - 1) / NS_PER_MS;
  return next()->epoll_pwait(wait->instance, wait->items, wait->count,
                             ms > INT_MAX ? INT_MAX : (int)ms, MASK_OF(wait));
}

// Reading an instance's list is slow, so in a run any instance is taken to serve the client.
static enum awaited look_at_epoll(const struct wait *wait) {
  if (emulation.has_snapshot)
    return emulation.run->is_listening ? AWAITS_CLIENT : AWAITS_OTHER;
  struct watched watched[MOST_WATCHED];
  enum awaited awaited = AWAITS_OTHER;
  for (uint32_t i = epoll_sets_list(wait->instance, watched, MOST_WATCHED); i--;)
    awaited = awaited_at(watched[i].descriptor, awaited);
  return awaited;
}

EXPORT int epoll_pwait2(int instance, struct epoll_event *events, int count,
                        const struct timespec *timeout, const sigset_t *mask) {
  return wait_for(
      &(struct wait){call_epoll, look_at_epoll, ns_of(timeout), mask, events, count, instance});
}

EXPORT int epoll_pwait(int instance, struct epoll_event *events, int count, int timeout_ms,
                       const sigset_t *mask) {
  return epoll_pwait2(instance, events, count, TIMESPEC_OR_NULL(ns_of_ms(timeout_ms)), mask);
}

EXPORT int epoll_wait(int instance, struct epoll_event *events, int count, int timeout_ms) {
  return epoll_pwait2(instance, events, count, TIMESPEC_OR_NULL(ns_of_ms(timeout_ms)), NULL);
}

// ---- poll ----

static int call_poll(const struct wait *wait, int64_t timeout_ns) {
  return next()->ppoll(wait->items, (nfds_t)wait->count, TIMESPEC_OR_NULL(timeout_ns),
                       MASK_OF(wait));
}

// One event loop may wait for the epoll instance of another.
static enum awaited look_at_poll(const struct wait *wait) {
  const struct pollfd *sources = wait->items;
  enum awaited awaited = AWAITS_OTHER;
  for (int i = wait->count; i--;) {
    awaited = awaited_at(sources[i].fd, awaited);
    if (!emulation.has_snapshot &&
        look_at_epoll(&(struct wait){.instance = sources[i].fd}) == AWAITS_CLIENT)
      return AWAITS_CLIENT;
  }
  return awaited;
}

static int wait_for_sources(struct pollfd *sources, nfds_t count, int64_t timeout_ns,
                            const sigset_t *mask) {
  return wait_for(
      &(struct wait){call_poll, look_at_poll, timeout_ns, mask, sources, (int)count, 0});
}

EXPORT int ppoll(struct pollfd *sources, nfds_t count, const struct timespec *timeout,
                 const sigset_t *mask) {
  return wait_for_sources(sources, count, ns_of(timeout), mask);
}

EXPORT int poll(struct pollfd *sources, nfds_t count, int timeout_ms) {
  return wait_for_sources(sources, count, ns_of_ms(timeout_ms), NULL);
}

// Code that was built with _FORTIFY_SOURCE calls this.
EXPORT int __poll_chk(struct pollfd *sources, nfds_t count, int timeout_ms, size_t room) {
  return poll(sources, count, timeout_ms);
}

bool waits_await_input(int descriptor, int flags) {
  bool blocks = !(flags & MSG_DONTWAIT) && !(KERNEL(fcntl, descriptor, F_GETFL) & O_NONBLOCK);
  wait_for_sources(&(struct pollfd){descriptor, POLLIN, 0}, 1, blocks ? FOR_EVER : 0, NULL);
  return blocks;
}

// ---- select ----

// The kernel overwrites a caller's sets, so each call starts from copies.
struct selection {
  fd_set *callers[3], wanted[3];
  size_t size;
};

static int call_select(const struct wait *wait, int64_t timeout_ns) {
  struct selection *selection = wait->items;
  fd_set **sets = selection->callers;
  for (uint32_t i = 0; i < COUNT_OF(selection->callers); i++)
    if (sets[i])
      bytes_move(sets[i], &selection->wanted[i], selection->size);
  return next()->pselect(wait->count, sets[0], sets[1], sets[2], TIMESPEC_OR_NULL(timeout_ns),
                         MASK_OF(wait));
}

static enum awaited look_at_select(const struct wait *wait) {
  const struct selection *selection = wait->items;
  enum awaited awaited = AWAITS_OTHER;
  for (int each = (int)min_u32((uint32_t)wait->count, FD_SETSIZE); each--;)
    if (FD_ISSET(each, &selection->wanted[0]) || FD_ISSET(each, &selection->wanted[1]))
      awaited = awaited_at(each, awaited);
  return awaited;
}

EXPORT int pselect(int count, fd_set *restrict readable, fd_set *restrict writable,
                   fd_set *restrict failed, const struct timespec *restrict timeout,
                   const sigset_t *restrict mask) {
  if (count < 0)
    return (int)as_libc(-EINVAL);
  struct selection selection = {.callers = {readable, writable, failed}};
  selection.size = (size_t)(min_u32((uint32_t)count, FD_SETSIZE) + NFDBITS - 1) / NFDBITS * 8;
  for (uint32_t i = 0; i < COUNT_OF(selection.callers); i++)
    if (selection.callers[i])
      bytes_move(&selection.wanted[i], selection.callers[i], selection.size);
  return wait_for(
      &(struct wait){call_select, look_at_select, ns_of(timeout), mask, &selection, count, 0});
}

EXPORT int select(int count, fd_set *restrict readable, fd_set *restrict writable,
                  fd_set *restrict failed, struct timeval *restrict timeout) {
  struct timespec limit = {timeout ? timeout->tv_sec : 0, timeout ? timeout->tv_usec * 1000 : 0};
  int ready = pselect(count, readable, writable, failed, timeout ? &limit : NULL, NULL);
  if (!ready && timeout)
    *timeout = (struct timeval){0};
  return ready;
}

// ---- Sleeps ----

EXPORT int nanosleep(const struct timespec *wanted, struct timespec *left) {
  bool is_skipped = is_emulated() && ns_of(wanted) >= 0 && skip_sleep(ns_of(wanted));
  return is_skipped ? 0 : next()->nanosleep(wanted, left);
}

EXPORT int clock_nanosleep(clockid_t clock, int flags, const struct timespec *wanted,
                           struct timespec *left) {
  struct timespec now = {0};
  if (flags & TIMER_ABSTIME)
    clock_gettime(clock, &now);
  int64_t ns = (wanted->tv_sec - now.tv_sec) * NS_PER_S + wanted->tv_nsec - now.tv_nsec;
  bool is_skipped = is_emulated() && skip_sleep(ns > 0 ? ns : 0);
  return is_skipped ? 0 : next()->clock_nanosleep(clock, flags, wanted, left);
}

EXPORT int usleep(useconds_t microseconds) {
  return nanosleep(TIMESPEC_OR_NULL(microseconds * INT64_C(1000)), NULL);
}

EXPORT unsigned sleep(unsigned seconds) {
  struct timespec left = {0};
  return nanosleep(&(struct timespec){seconds, 0}, &left) < 0 ? (unsigned)left.tv_sec : 0;
}
