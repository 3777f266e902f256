#include "host/host.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { NAME_LIMIT = 100000, OPEN_FOLDERS = 16, WALK = FTW_PHYS | FTW_MOUNT };

static const struct scratch *swept; // nftw passes no context

// The name is the first free one, not a random one: targets see it, and a seeded run must repeat.
bool scratch_create(struct scratch *scratch, const char *prefix) {
  for (int number = 0; number < NAME_LIMIT; number++) {
    snprintf(scratch->path, sizeof scratch->path, "%s%05d", prefix, number);
    snprintf(scratch->input, sizeof scratch->input, "%s/input", scratch->path);
    if (mkdir(scratch->path, S_IRWXU) == 0)
      return true;
    if (errno != EEXIST)
      break;
  }
  return false;
}

static int remove_if_new(const char *path, const struct stat *status, int type, struct FTW *place) {
  struct timespec changed = status->st_ctim, ready = swept->ready;
  bool is_new = changed.tv_sec > ready.tv_sec ||
                (changed.tv_sec == ready.tv_sec && changed.tv_nsec > ready.tv_nsec);
  struct stat input;
  if (type == FTW_F && is_new &&
      (lstat(swept->input, &input) < 0 || input.st_ino != status->st_ino))
    unlink(path);
  return 0;
}

void scratch_sweep(const struct scratch *scratch) {
  swept = scratch;
  nftw(scratch->path, remove_if_new, OPEN_FOLDERS, WALK);
}

static int unlock(const char *path, const struct stat *status, int type, struct FTW *place) {
  if (type == FTW_D || type == FTW_DNR)
    chmod(path, S_IRWXU);
  return 0;
}

static int remove_any(const char *path, const struct stat *status, int type, struct FTW *place) {
  remove(path);
  return 0;
}

void scratch_remove(const struct scratch *scratch) {
  nftw(scratch->path, unlock, OPEN_FOLDERS, WALK);
  nftw(scratch->path, remove_any, OPEN_FOLDERS, WALK | FTW_DEPTH);
}
