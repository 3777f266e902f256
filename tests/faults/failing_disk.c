// A preloaded library that kills its process, or fills the disk, at a chosen step.
//
// A step is a call that changes something under the folder $FAULT_ROOT. Writes that follow each
// other to one file are one step, and each commit to a SQLite log is one. The test sets the plan
// through the file $FAULT_PLAN, which all the processes share.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

enum fault { NONE, KILL, FULL };
enum { WAL_FRAME_HEADER = 24 };

static struct plan {
  _Atomic int fault, step, steps_seen;
  char call[PATH_MAX + 16]; // This is the call at which the fault began.
} * plan;
static char root[PATH_MAX];
static _Thread_local char last_written[PATH_MAX];

__attribute__((constructor)) static void load_plan(void) {
  const char *file = getenv("FAULT_PLAN"), *folder = getenv("FAULT_ROOT");
  if (!file || !folder)
    abort();
  snprintf(root, sizeof root, "%s", folder);
  int fd = REAL(open64)(file, O_RDWR);
  plan = mmap(NULL, sizeof *plan, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  close(fd);
}

static bool is_watched(const char *path) {
  return plan && plan->fault != NONE && strncmp(path, root, strlen(root)) == 0;
}

static bool is_full(const char *path) {
  if (!is_watched(path) || plan->fault != FULL || plan->steps_seen < plan->step)
    return false;
  errno = ENOSPC;
  return true;
}

// Counts a step, and returns true if the call must fail.
static bool step(const char *call, const char *path) {
  if (!is_watched(path))
    return false;
  last_written[0] = 0;
  if (++plan->steps_seen == plan->step) {
    snprintf(plan->call, sizeof plan->call, "%s %s", call, path + strlen(root));
    if (plan->fault == KILL)
      raise(SIGKILL);
  }
  return is_full(path);
}

// A removal needs no room, so only a kill can interrupt it.
static void removal(const char *path) {
  if (plan && plan->fault == KILL)
    step("remove", path);
}

static const char *path_of(int fd, char path[PATH_MAX]) {
  char link[32];
  snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
  ssize_t size = plan && plan->fault != NONE ? readlink(link, path, PATH_MAX - 1) : 0;
  path[size > 0 ? size : 0] = 0;
  return path;
}

static bool write_fails(int fd, const char *data, size_t size) {
  char path[PATH_MAX];
  if (!is_watched(path_of(fd, path)))
    return false;
  bool is_commit =
      strstr(path, "-wal") && size == WAL_FRAME_HEADER && memcmp(data + 4, "\0\0\0\0", 4) != 0;
  if (!is_commit && (strstr(path, "-wal") || strcmp(path, last_written) == 0))
    return is_full(path);
  bool fails = step("write", path);
  snprintf(last_written, sizeof last_written, "%s", path);
  return fails;
}

ssize_t write(int fd, const void *data, size_t size) {
  return write_fails(fd, data, size) ? -1 : REAL(write)(fd, data, size);
}

ssize_t pwrite64(int fd, const void *data, size_t size, off64_t offset) {
  return write_fails(fd, data, size) ? -1 : REAL(pwrite64)(fd, data, size, offset);
}

int open64(const char *path, int flags, ...) {
  bool is_nameless = (flags & O_TMPFILE) == O_TMPFILE;
  va_list rest;
  va_start(rest, flags);
  mode_t mode = is_nameless || flags & O_CREAT ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  bool is_new = is_nameless || (flags & O_CREAT && access(path, F_OK) != 0);
  return is_new && step("create", path) ? -1 : REAL(open64)(path, flags, mode);
}

int mkdir(const char *path, mode_t mode) {
  return access(path, F_OK) != 0 && step("mkdir", path) ? -1 : REAL(mkdir)(path, mode);
}

int rename(const char *from, const char *to) {
  return step("rename", to) ? -1 : REAL(rename)(from, to);
}

int link(const char *from, const char *to) { return step("link", to) ? -1 : REAL(link)(from, to); }

int linkat(int from_fd, const char *from, int to_fd, const char *to, int flags) {
  return step("link", to) ? -1 : REAL(linkat)(from_fd, from, to_fd, to, flags);
}

int symlink(const char *from, const char *to) {
  return step("symlink", to) ? -1 : REAL(symlink)(from, to);
}

int unlink(const char *path) {
  if (access(path, F_OK) == 0)
    removal(path);
  return REAL(unlink)(path);
}

int unlinkat(int fd, const char *name, int flags) {
  char folder[PATH_MAX];
  removal(fd == AT_FDCWD ? name : path_of(fd, folder));
  return REAL(unlinkat)(fd, name, flags);
}

int rmdir(const char *path) {
  removal(path);
  return REAL(rmdir)(path);
}

int statvfs64(const char *path, struct statvfs64 *status) {
  int result = REAL(statvfs64)(path, status);
  if (result == 0 && is_full(path))
    status->f_bavail = status->f_bfree = 0;
  return result;
}
