// Some functions of the C library make files in fixed places, where a confined target cannot write.
// These make them in the scratch folder, which is TMPDIR.
#undef _FORTIFY_SOURCE
#include "preload/preload.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

EXPORT FILE *tmpfile(void) {
  const char *folder = getenv("TMPDIR");
  int file = folder ? open(folder, O_TMPFILE | O_RDWR, S_IRUSR | S_IWUSR) : -1;
  return file >= 0 ? fdopen(file, "w+") : libc()->tmpfile();
}

EXPORT FILE *tmpfile64(void) { return tmpfile(); }

// Whether the real call's failure calls for a stand-in. If so, gives the stand-in's path.
static bool find_stand_in(const char *name, char path[PATH_MAX]) {
  const char *folder = getenv("TMPDIR");
  return folder && (errno == EACCES || errno == ENOENT) &&
         snprintf(path, PATH_MAX, "%s/.shm-%s", folder, name + (*name == '/')) < PATH_MAX;
}

// OpenMP's runtime, for one, cannot start without this.
EXPORT int shm_open(const char *name, int flags, mode_t mode) {
  char path[PATH_MAX];
  int file = libc()->shm_open(name, flags, mode);
  return file < 0 && find_stand_in(name, path) ? open(path, flags | O_CLOEXEC, mode) : file;
}

EXPORT int shm_unlink(const char *name) {
  char path[PATH_MAX];
  int result = libc()->shm_unlink(name);
  return result < 0 && find_stand_in(name, path) ? unlink(path) : result;
}
