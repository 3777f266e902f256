// This file makes the folder that the target runs in, keeps it from filling up, and removes it.
#include "host/host.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { NAME_LIMIT = 100000, OPEN_FOLDERS = 64 };
// Entries go by their bare names, since the target could turn a folder on their path into a link.
enum { WALK = FTW_PHYS | FTW_MOUNT | FTW_CHDIR };
enum {
  // Less than this may be files that the target makes once and relies on.
  TOLERATED_BYTES = 16 << 20,
  BYTES_PER_ENTRY = 16 << 10,
  LARGEST_FILE = 128 << 20, // such as a log, which is never old
  // On a small file system, such as the 64 MB of /dev/shm in Docker, they are these parts of it.
  TOLERATED_PART = 32,
  LARGEST_FILE_PART = 8,
  WALK_SHARE = 200, // looking gets one part in so many of the time
};

// nftw passes no context.
static const struct scratch *walked;
static uint64_t leftover_bytes, old_before_ns;

static uint64_t changed_ns(const struct stat *status) {
  return (uint64_t)status->st_ctim.tv_sec * 1000 * NS_PER_MS + (uint64_t)status->st_ctim.tv_nsec;
}

static int unlock(const char *path, const struct stat *status, int type, struct FTW *place) {
  if (type == FTW_D || type == FTW_DNR)
    fchmodat(AT_FDCWD, path + place->base, S_IRWXU, AT_SYMLINK_NOFOLLOW);
  return 0;
}

// nftw reports a folder that it has been through from inside it.
static int remove_entry(const char *name, int type) {
  char way[sizeof "../" + NAME_MAX];
  snprintf(way, sizeof way, "%s%s", type == FTW_DP ? "../" : "", name);
  return remove(way);
}

static int remove_inner(const char *path, const struct stat *status, int type, struct FTW *place) {
  if (place->level)
    remove_entry(path + place->base, type);
  return 0;
}

static void empty(const struct scratch *scratch) {
  nftw(scratch->path, unlock, OPEN_FOLDERS, WALK);
  nftw(scratch->path, remove_inner, OPEN_FOLDERS, WALK | FTW_DEPTH);
}

static bool is_ours(const struct scratch *scratch) {
  struct stat held, named;
  return fstat(scratch->lock, &held) == 0 && lstat(scratch->path, &named) == 0 &&
         held.st_ino == named.st_ino && held.st_uid == geteuid();
}

static void set_limits(struct scratch *scratch) {
  struct statvfs system = {0};
  fstatvfs(scratch->lock, &system);
  uint64_t size = system.f_blocks ? system.f_blocks * system.f_frsize : UINT64_MAX;
  scratch->tolerated_bytes = MIN(TOLERATED_BYTES, size / TOLERATED_PART);
  scratch->largest_file_bytes = MIN(LARGEST_FILE, size / LARGEST_FILE_PART);
}

// The name is the first free one, not a random one: targets see it, and a seeded run must repeat.
// A folder belongs to whoever holds its lock, so one that a killed host has left is used again.
bool scratch_create(struct scratch *scratch, const char *prefix, const char *extension) {
  for (int number = 0; number < NAME_LIMIT; number++) {
    snprintf(scratch->path, sizeof scratch->path, "%s%05d", prefix, number);
    snprintf(scratch->input, sizeof scratch->input, "%s/input%s", scratch->path,
             extension ? extension : "");
    if (mkdir(scratch->path, S_IRWXU) < 0 && errno != EEXIST)
      break;
    scratch->lock = open(scratch->path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (scratch->lock < 0)
      continue;
    if (flock(scratch->lock, LOCK_EX | LOCK_NB) == 0 && is_ours(scratch))
      return empty(scratch), set_limits(scratch), true;
    close(scratch->lock);
  }
  return false;
}

static int sweep_one(const char *path, const struct stat *status, int type, struct FTW *place) {
  const char *name = path + place->base;
  if (!place->level || changed_ns(status) <= walked->ready_ns || !strcmp(path, walked->input) ||
      (place->level == 1 && !strncmp(name, KRAKEN_OWN_FILES, sizeof KRAKEN_OWN_FILES - 1)))
    return 0;
  uint64_t bytes = (uint64_t)status->st_blocks * S_BLKSIZE;
  if (S_ISREG(status->st_mode) && bytes > walked->largest_file_bytes) {
    int file = open(name, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_TRUNC | O_CLOEXEC);
    if (file >= 0)
      close(file);
  } else if (changed_ns(status) >= old_before_ns || remove_entry(name, type) < 0) {
    leftover_bytes += bytes + BYTES_PER_ENTRY;
  }
  return 0;
}

void scratch_clean(struct scratch *scratch, uint64_t sequence) {
  uint64_t now = clock_ns(CLOCK_MONOTONIC);
  if (now < scratch->next_look_ns)
    return;
  // If a run has ended since the last look, what was changed before that is of runs that are over.
  bool sweeps = scratch->has_many_leftovers && sequence != scratch->sequence;
  uint64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
  walked = scratch;
  old_before_ns = sweeps ? scratch->looked_ns : 0;
  leftover_bytes = 0;
  scratch->sequence = sequence;
  scratch->looked_ns = clock_ns(CLOCK_REALTIME_COARSE); // by which files are stamped
  nftw(scratch->path, sweep_one, OPEN_FOLDERS, WALK | FTW_DEPTH);
  scratch->has_many_leftovers = leftover_bytes > scratch->tolerated_bytes;
  // The time for removing must not put off the next look, or each sweep would find more to do.
  uint64_t pause_ns = (clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns) * WALK_SHARE;
  scratch->next_look_ns = sweeps || scratch->has_many_leftovers ? now : now + pause_ns;
}

void scratch_remove(const struct scratch *scratch) {
  if (!is_ours(scratch))
    return;
  empty(scratch);
  rmdir(scratch->path);
}
