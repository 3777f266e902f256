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

enum { LINE_BYTES = 256 };

static bool read_line(pid_t pid, const char *name, char line[LINE_BYTES]) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0)
    return false;
  ssize_t size = read(file, line, LINE_BYTES - 1);
  close(file);
  line[size < 0 ? 0 : size] = 0;
  return size > 0;
}

// The line starts "pid (name) state parent", and the name may hold anything.
bool process_read(pid_t pid, struct process *process) {
  char line[LINE_BYTES];
  const char *name_end = read_line(pid, "stat", line) ? strrchr(line, ')') : NULL;
  if (!name_end || strlen(name_end) < 5)
    return false;
  *process =
      (struct process){.state = name_end[2], .parent = (pid_t)strtol(name_end + 4, NULL, 10)};
  return true;
}

bool process_is_descendant(pid_t pid) {
  for (struct process process; pid > 1 && process_read(pid, &process); pid = process.parent)
    if (process.parent == getpid())
      return true;
  return false;
}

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
  for (pid_t ended; (ended = waitpid(-1, NULL, WNOHANG)) >= 0 || errno == EINTR;)
    if (ended == 0) {
      kill_children();
      usleep(1000);
    }
}
