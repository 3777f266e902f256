// This file reads the status of processes from /proc, and kills the target's tree.
#include "host/host.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static bool read_file(const char *path, char line[LINE_BYTES]) {
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0)
    return false;
  ssize_t size = read(file, line, LINE_BYTES - 1);
  close(file);
  line[size < 0 ? 0 : size] = 0;
  return size > 0;
}

static bool read_line(pid_t pid, const char *name, char line[LINE_BYTES]) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
  return read_file(path, line);
}

bool thread_read_line(pid_t thread, const char *name, char line[LINE_BYTES]) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/task/%d/%s", thread, thread, name);
  return read_file(path, line);
}

// The line starts "pid (name) state", and the name may hold anything. proc(5) numbers the fields.
static bool parse_stat(const char *line, struct process *process) {
  enum { PARENT = 4, USER_TIME = 14, SYSTEM_TIME = 15, CAUGHT_SIGNALS = 34 };
  char *rest = strrchr(line, ')');
  if (!rest || strlen(rest) < 5)
    return false;
  process->state = rest[2];
  rest += 3;
  uint64_t fields[CAUGHT_SIGNALS + 1];
  for (int i = PARENT; i <= CAUGHT_SIGNALS; i++)
    fields[i] = strtoull(rest, &rest, 10);
  process->parent = (pid_t)fields[PARENT];
  process->cpu_ticks = fields[USER_TIME] + fields[SYSTEM_TIME];
  process->caught_signals = (uint32_t)fields[CAUGHT_SIGNALS];
  return true;
}

bool process_read(pid_t pid, struct process *process) {
  char line[LINE_BYTES];
  return read_line(pid, "stat", line) && parse_stat(line, process);
}

bool thread_read(pid_t thread, struct process *process) {
  char line[LINE_BYTES];
  return thread_read_line(thread, "stat", line) && parse_stat(line, process);
}

bool process_is_descendant_of(pid_t pid, pid_t ancestor) {
  for (struct process process; pid > 1 && process_read(pid, &process); pid = process.parent)
    if (process.parent == ancestor)
      return true;
  return false;
}

bool process_is_descendant(pid_t pid) { return process_is_descendant_of(pid, getpid()); }

// The line starts with three counts of pages: all, resident, and resident but shared.
uint64_t process_own_bytes(pid_t pid) {
  char line[LINE_BYTES];
  char *rest = read_line(pid, "statm", line) ? strchr(line, ' ') : NULL;
  if (!rest)
    return 0;
  uint64_t resident = strtoull(rest, &rest, 10), shared = strtoull(rest, NULL, 10);
  return resident > shared ? (resident - shared) * (uint64_t)getpagesize() : 0;
}

static void kill_children(void) {
  DIR *folder = opendir("/proc");
  if (!folder)
    return;
  for (const struct dirent *entry; (entry = readdir(folder));) {
    pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
    struct process process;
    if (pid > 0 && process_read(pid, &process) && process.parent == getpid())
      kill(pid, SIGKILL);
  }
  closedir(folder);
}

// The host is a subreaper: each generation's orphans become its children, whatever their session.
void kill_descendants(void) {
  for (pid_t ended; (ended = waitpid(-1, NULL, WNOHANG | __WALL)) >= 0 || errno == EINTR;)
    if (ended == 0) {
      kill_children();
      usleep(1000);
    }
}
