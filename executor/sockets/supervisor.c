// This file has the forkserver play the client of a forked run. That run may have any number of
// threads and processes, so it is idle only when /proc shows that all of them are asleep.
#include "forkserver/crash_handler.h"
#include "forkserver/sanitizers.h"
#include "sockets/sockets.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/prctl.h>

enum { FIRST_PAUSE_NS = 30000, LONGEST_PAUSE_NS = 1000000, MOST_PROCESSES = 128 };

// A survey is one look at all the processes below the forkserver. Parents come before children.
struct survey {
  uint32_t count, thread_count;
  bool is_busy;
  uint64_t digest; // of the processes, and of the processor time that each has had
  pid_t processes[MOST_PROCESSES];
};

static struct survey helpers; // these were there before the first run, and stay

static const char *thread_file(struct text *path, pid_t process, uint64_t id, const char *name) {
  text_around_number(path, "/proc/", (uint64_t)process, "/task/");
  text_add_number(path, id);
  return text_add(path, bytes_of_string(name));
}

static void add_children(struct survey *survey, pid_t process, uint64_t thread) {
  char line[512];
  struct text path;
  text_read_file(thread_file(&path, process, thread, "/children"), line, sizeof line);
  const char *at = line;
  for (pid_t child; survey->count < MOST_PROCESSES && (child = (pid_t)text_read_number(&at, 10));)
    if (child != emulation.server->child) // the rewind runner's child is stopped meanwhile
      survey->processes[survey->count++] = child;
}

// The state follows the thread's name, which is in brackets and may hold any character.
static bool is_busy(pid_t process, uint64_t thread) {
  char line[64], state = 0;
  struct text path;
  text_read_file(thread_file(&path, process, thread, "/stat"), line, sizeof line);
  for (const char *at = line; *at; at++)
    if (at[0] == ')' && at[1])
      state = at[2];
  return state != 'S' && state != 'Z' && state != 'T';
}

static void add_threads(struct survey *survey, pid_t process, bool stops_if_busy) {
  struct text path;
  long folder = KERNEL(open, text_around_number(&path, "/proc/", (uint64_t)process, "/task"),
                       O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  _Alignas(struct dirent64) char entries[4096];
  for (long size; (size = KERNEL(getdents64, folder, entries, sizeof entries)) > 0;)
    for (long at = 0; at < size; at += ((const struct dirent64 *)(entries + at))->d_reclen) {
      const char *name = ((const struct dirent64 *)(entries + at))->d_name;
      uint64_t thread = text_read_number(&name, 10);
      if (!thread || (stops_if_busy && survey->is_busy))
        continue;
      survey->thread_count++;
      survey->is_busy |= is_busy(process, thread);
      add_children(survey, process, thread);
    }
  KERNEL(close, folder);
}

static void take_survey(struct survey *survey, bool stops_if_busy) {
  pid_t own = emulation.report->forkserver;
  survey->count = survey->thread_count = survey->digest = survey->is_busy = 0;
  add_children(survey, own, (uint64_t)own);
  for (uint32_t i = 0; i < survey->count && !(stops_if_busy && survey->is_busy); i++) {
    clockid_t clock = 0;
    clock_getcpuclockid(survey->processes[i], &clock);
    add_threads(survey, survey->processes[i], stops_if_busy);
    survey->digest =
        hash_mix(survey->digest + (uint64_t)survey->processes[i], kernel_clock_ns(clock));
  }
}

// A thread can wake one that has been looked at and then sleep itself, so two surveys must agree.
static bool is_idle(struct survey *survey) {
  take_survey(survey, true);
  if (survey->is_busy || survey->thread_count <= 1)
    return !survey->is_busy;
  uint64_t digest = survey->digest;
  take_survey(survey, true);
  return !survey->is_busy && survey->digest == digest;
}

static bool is_helper(pid_t process) {
  for (uint32_t i = 0; i < helpers.count; i++)
    if (helpers.processes[i] == process)
      return true;
  return false;
}

static bool has_own_processes(const struct survey *survey) {
  for (uint32_t i = 0; i < survey->count; i++)
    if (!is_helper(survey->processes[i]))
      return true;
  return false;
}

static void kill_run(struct survey *survey) {
  for (take_survey(survey, false); has_own_processes(survey); take_survey(survey, false)) {
    for (uint32_t i = 0; i < survey->count; i++)
      if (!is_helper(survey->processes[i]))
        KERNEL(kill, survey->processes[i], SIGKILL);
    bool has_reaped = false;
    for (uint32_t i = 0; i < survey->count; i++)
      has_reaped |=
          !is_helper(survey->processes[i]) && KERNEL(wait4, survey->processes[i], 0, __WALL) > 0;
    if (!has_reaped) // those that are left are for a helper to reap
      return;
  }
}

bool supervisor_begin(void) {
  while (KERNEL(wait4, -1, 0, WNOHANG) > 0)
    continue;
  take_survey(&helpers, false);
  return helpers.count;
}

// The run's process has work to do as it ends, if it is to look for leaks or to copy counters.
static bool ask_to_end(const struct server *server, pid_t child) {
  const struct kraken_setup *setup = &server->channel->setup;
  bool checks_leaks = setup->leaks && setup->sanitizers & KRAKEN_SANITIZER_LEAK;
  if (emulation.run->is_over || !(checks_leaks || server->images.copied_count))
    return false;
  emulation.run->is_over = true;
  return KERNEL(kill, child, KRAKEN_KILL_SIGNAL) == 0;
}

void supervisor_obey(struct server *server) {
  const struct kraken_watch *watch = &server->channel->watch;
  if (!emulation.server || !emulation.run->is_over || watch->kill_sequence == watch->sequence ||
      !server_is_run_process(server))
    return;
  images_flush(&server->images);
  sanitizers_check_leaks(&server->channel->watch);
  kernel_exit(0);
}

// This returns false when the conversation is over. A server that is asleep in none of the waits
// that we know is stuck, perhaps on a lock, and is left for the host to report as a hang.
static bool go_on(const struct server *server, pid_t child, long *pause_ns) {
  struct shared_run *run = emulation.run;
  if (run->is_over)
    return false;
  if (!run->is_listening || !(run->waiters || run->uses_stdio)) {
    client_read_replies();
    return true;
  }
  *pause_ns = FIRST_PAUSE_NS;
  if (!client_step())
    return ask_to_end(server, child);
  KERNEL(futex, &run->steps, FUTEX_WAKE, INT_MAX);
  return true;
}

int supervisor_wait(struct server *server, pid_t child) {
  const volatile struct kraken_watch *watch = &server->channel->watch;
  struct survey survey;
  int status = 0;
  bool has_ended = false;
  KERNEL(prctl, PR_SET_TIMERSLACK, 1);
  for (long pause_ns = FIRST_PAUSE_NS;;) {
    KERNEL(nanosleep, &((struct timespec){0, pause_ns}));
    pause_ns = pause_ns < LONGEST_PAUSE_NS ? pause_ns * 3 / 2 : pause_ns;
    has_ended = has_ended || KERNEL(wait4, child, &status, WNOHANG) == child;
    bool is_past_limit = watch->kill_sequence == watch->sequence;
    if (server->engine->crash.info.signal || (has_ended && (is_past_limit || status)))
      break;
    if (is_past_limit || !is_idle(&survey))
      continue;
    if ((has_ended && !has_own_processes(&survey)) || !go_on(server, child, &pause_ns))
      break;
  }
  crash_handler_await_recording(server);
  client_end();
  kill_run(&survey);
  server->engine->crash.children.count = 0;
  return status;
}
