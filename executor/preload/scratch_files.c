// This file replaces the C library's functions that make files in fixed places, where a sandboxed
// target cannot write. Ours make them in the scratch folder, which is TMPDIR.
#undef _FORTIFY_SOURCE
#include "preload/preload.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

// This makes a temporary file in the scratch folder, and not in /tmp.
EXPORT FILE *tmpfile(void) {
  const char *folder = getenv("TMPDIR");
  int file = folder ? open(folder, O_TMPFILE | O_RDWR, S_IRUSR | S_IWUSR) : -1;
  return file >= 0 ? fdopen(file, "w+") : libc()->tmpfile();
}

// This is the name that programs with 64-bit file offsets use for tmpfile().
EXPORT FILE *tmpfile64(void) { return tmpfile(); }

// This returns whether the real call failed for lack of access, and gives a path to use instead.
static bool find_substitute(const char *name, char path[PATH_MAX]) {
  const char *folder = getenv("TMPDIR");
  return folder && (errno == EACCES || errno == ENOENT) &&
         snprintf(path, PATH_MAX, "%s/.shm-%s", folder, name + (*name == '/')) < PATH_MAX;
}

// This falls back to a file in the scratch folder if the sandbox refuses /dev/shm. OpenMP's
// runtime, for one, cannot start without it.
EXPORT int shm_open(const char *name, int flags, mode_t mode) {
  char path[PATH_MAX];
  int file = libc()->shm_open(name, flags, mode);
  return file < 0 && find_substitute(name, path) ? open(path, flags | O_CLOEXEC, mode) : file;
}

// This removes what shm_open() made, in either place.
EXPORT int shm_unlink(const char *name) {
  char path[PATH_MAX];
  int result = libc()->shm_unlink(name);
  return result < 0 && find_substitute(name, path) ? unlink(path) : result;
}
