// This file lists a run's threads, and finds the one that is stuck.
#include "host/host.h"
#include "system_calls.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>

enum { LONGEST_CHAIN = 8 }; // of threads that wait for one another

static void add_process(struct threads *threads, pid_t process) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/task", process);
  DIR *folder = opendir(path);
  for (const struct dirent *entry; folder && (entry = readdir(folder));) {
    pid_t id = (pid_t)strtol(entry->d_name, NULL, 10);
    if (id > 0 && threads->count < sizeof threads->items / sizeof *threads->items)
      threads->items[threads->count++] = (struct thread){id, process};
  }
  if (folder)
    closedir(folder);
}

void threads_list(struct threads *threads, pid_t process) {
  threads->count = 0;
  add_process(threads, process);
  for (uint32_t i = 0; i < threads->count; i++) {
    char line[LINE_BYTES], *rest = line;
    if (thread_read_line(threads->items[i].id, "children", line))
      for (pid_t child; (child = (pid_t)strtol(rest, &rest, 10)) > 0;)
        add_process(threads, child);
  }
}

static bool is_runnable(pid_t thread) {
  struct process status;
  return thread_read(thread, &status) && status.state == 'R';
}

pid_t threads_find_runnable(pid_t process) {
  if (is_runnable(process))
    return process;
  struct threads threads;
  threads_list(&threads, process);
  for (uint32_t i = 0; i < threads.count; i++)
    if (is_runnable(threads.items[i].id))
      return threads.items[i].process;
  return 0;
}

// A static program, for one, has not loaded our handler.
static bool can_record_stack(pid_t thread, struct process *status) {
  return thread_read(thread, status) && status->state != 'Z' &&
         status->caught_signals & 1U << (KRAKEN_KILL_SIGNAL - 1);
}

static const struct thread *find_busiest(const struct threads *threads) {
  const struct thread *busiest = NULL;
  uint64_t most_ticks = 0;
  for (const struct thread *each = threads->items; each < threads->items + threads->count; each++) {
    struct process status;
    if (can_record_stack(each->id, &status) && status.state == 'R' &&
        status.cpu_ticks >= most_ticks)
      busiest = each, most_ticks = status.cpu_ticks;
  }
  return busiest;
}

// The line has the number of the call that the thread is in, and then its arguments. The third of
// the futex call in pthread_join() is the other thread's id.
static const struct thread *find_awaited(const struct threads *threads, struct thread waiter) {
  char line[LINE_BYTES], *rest = line;
  if (!thread_read_line(waiter.id, "syscall", line))
    return NULL;
  long words[4];
  for (int i = 0; i < 4; i++)
    words[i] = (long)strtoull(rest, &rest, 0);
  bool awaits_child = words[0] == SYS_wait4 || words[0] == SYS_waitid || words[0] == SYS_read;
  for (const struct thread *each = threads->items; each < threads->items + threads->count; each++) {
    struct process status;
    if (can_record_stack(each->id, &status) &&
        (awaits_child ? status.parent == waiter.process
                      : words[0] == SYS_futex && words[3] == each->id))
      return each;
  }
  return NULL;
}

struct thread threads_find_stuck(const struct threads *threads, pid_t process) {
  struct thread stuck = {process, process};
  struct process status;
  if (!can_record_stack(process, &status) && threads->count)
    stuck = threads->items[0];
  else if (threads->count <= 1 || status.state == 'R')
    return stuck;
  const struct thread *next = find_busiest(threads);
  if (next)
    return *next;
  for (int i = 0; i < LONGEST_CHAIN && (next = find_awaited(threads, stuck)); i++)
    stuck = *next;
  return stuck;
}
