// A server writes its pid file, logs and data in fixed places, where the sandbox does not let it.
// This file gives it a substitute for each in the scratch folder, so workers cannot clash either.
#undef _FORTIFY_SOURCE
#include "sockets/sockets.h"

#include <stdarg.h>

enum { MOST_SUBSTITUTES = 64, MOST_COPIED_BYTES = 64 << 20 };

static uint32_t substitute_count;
static uint64_t substitutes[MOST_SUBSTITUTES]; // hashes of the paths that have one

static uint64_t hash_of(const char *path, uint32_t size) {
  while (size > 1 && path[size - 1] == '/')
    size--;
  return bytes_hash((const uint8_t *)path, size);
}

// This returns how much of a path has a substitute: all of it, a folder on its way, or nothing.
static uint32_t substituted_size(const char *path) {
  for (uint32_t size = 1; substitute_count && path && path[size - 1]; size++)
    for (uint32_t i = 0; (!path[size] || path[size] == '/') && i < substitute_count; i++)
      if (substitutes[i] == hash_of(path, size))
        return size;
  return 0;
}

static bool has_substitute(const char *path) { return substituted_size(path); }

// This returns the path to use. It is not on the stack, where MemorySanitizer would distrust it.
static const char *substitute_of(const char *path) {
  static THREAD_LOCAL struct text text;
  uint32_t size = substituted_size(path);
  if (!size)
    return path;
  return text_around_number(&text, emulation.server->channel->setup.input_path, hash_of(path, size),
                            path + size);
}

static void list_for_user(const char *path) {
  struct kraken_server_report *report = emulation.report;
  uint32_t listed = min_u32(report->redirected_count, KRAKEN_MAX_REFUSALS);
  for (uint32_t i = 0; i < listed; i++)
    if (text_equal(report->redirected[i], path))
      return;
  if (listed == KRAKEN_MAX_REFUSALS || emulation.run->steps)
    return;
  bytes_move(report->redirected[listed], path,
             min_u32(bytes_of_string(path).size, KRAKEN_PATH_BYTES - 1));
  report->redirected_count = listed + 1;
}

static bool add_substitute(const char *path) {
  if (has_substitute(path))
    return true;
  if (substitute_count == MOST_SUBSTITUTES)
    return false;
  substitutes[substitute_count++] = hash_of(path, bytes_of_string(path).size);
  list_for_user(path);
  return true;
}

// A data file that is opened for reading too starts as a copy of the real one.
static void copy_content(int folder, const char *path) {
  long real = KERNEL(openat, folder, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  long copy = real < 0 ? real : KERNEL(open, substitute_of(path), O_WRONLY | O_CREAT, S_IRWXU);
  KERNEL(sendfile, copy, real, 0, MOST_COPIED_BYTES);
  KERNEL(close, copy);
  KERNEL(close, real);
}

static bool was_refused(void) { return emulation.server && (errno == EACCES || errno == EROFS); }

// This follows a failed open. At start-up, the folder may be missing, or a real server's file
// there.
static bool needs_substitute(int folder, const char *path, int flags) {
  bool is_start_up = emulation.server && !emulation.run->steps && flags & O_CREAT &&
                     (errno == ENOENT || (errno == EEXIST && *path == '/'));
  if (!(flags & (O_ACCMODE | O_CREAT)) || (flags & O_TMPFILE) == O_TMPFILE ||
      !(was_refused() || is_start_up) || !add_substitute(path))
    return false;
  if (!(flags & (O_TRUNC | O_EXCL)) && (flags & O_ACCMODE) != O_WRONLY)
    copy_content(folder, path);
  return true;
}

static int open_anywhere(int folder, const char *path, int flags, mode_t mode) {
  if (has_substitute(path))
    return next()->open(substitute_of(path), flags, mode);
  int file = folder == AT_FDCWD ? next()->open(path, flags, mode)
                                : next()->openat(folder, path, flags, mode);
  words_note_file(path, file);
  if (file >= 0 || !needs_substitute(folder, path, flags))
    return file;
  return next()->open(substitute_of(path), flags | O_CREAT, mode | S_IRUSR | S_IWUSR);
}

static int flags_for(const char *mode) {
  int access = mode[1] == '+' || (mode[1] && mode[2] == '+') ? O_RDWR : *mode == 'r' ? 0 : O_WRONLY;
  return access | (*mode == 'r' ? 0 : O_CREAT) | (*mode == 'w' ? O_TRUNC : 0);
}

// These are the functions that open a file, under their usual names and those for large files.
#define OPEN_FUNCTION(name, folder, ...)                                                           \
  EXPORT int name(__VA_ARGS__, int flags, ...) {                                                   \
    va_list rest;                                                                                  \
    va_start(rest, flags);                                                                         \
    mode_t mode = flags & (O_CREAT | O_TMPFILE) ? va_arg(rest, mode_t) : 0;                        \
    va_end(rest);                                                                                  \
    return open_anywhere(folder, path, flags, mode);                                               \
  }

#define OPEN_FUNCTIONS(bits)                                                                       \
  OPEN_FUNCTION(open##bits, AT_FDCWD, const char *path)                                            \
  OPEN_FUNCTION(openat##bits, folder, int folder, const char *path)                                \
  EXPORT int creat##bits(const char *path, mode_t mode) {                                          \
    return open_anywhere(AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC, mode);                      \
  }                                                                                                \
  EXPORT FILE *fopen##bits(const char *restrict path, const char *restrict mode) {                 \
    FILE *stream = has_substitute(path) ? NULL : next()->fopen(path, mode);                        \
    words_note_file(path, stream ? fileno(stream) : -1);                                           \
    if (stream || !(has_substitute(path) || needs_substitute(AT_FDCWD, path, flags_for(mode))))    \
      return stream;                                                                               \
    return next()->fopen(substitute_of(path), mode);                                               \
  }                                                                                                \
  EXPORT FILE *freopen##bits(const char *restrict path, const char *restrict mode, FILE *stream) { \
    if (path && emulation.server && *mode != 'r')                                                  \
      KERNEL(close, open_anywhere(AT_FDCWD, path, flags_for(mode), DEFFILEMODE));                  \
    return next()->freopen(substitute_of(path), mode, stream);                                     \
  }

OPEN_FUNCTIONS()
OPEN_FUNCTIONS(64)

// These act on a path's substitute, if it has one.
EXPORT int mkdir(const char *path, mode_t mode) {
  int result = next()->mkdir(substitute_of(path), mode);
  if (result == 0 || !was_refused() || !add_substitute(path))
    return result;
  return next()->mkdir(substitute_of(path), mode);
}

EXPORT int access(const char *path, int mode) { return next()->access(substitute_of(path), mode); }
EXPORT int chdir(const char *path) { return next()->chdir(substitute_of(path)); }
EXPORT DIR *opendir(const char *path) { return next()->opendir(substitute_of(path)); }

#define STAT_FUNCTION(name, call, type)                                                            \
  EXPORT int name(const char *restrict path, struct type *restrict out) {                          \
    return (int)as_libc(KERNEL(call, substitute_of(path), out));                                   \
  }

STAT_FUNCTION(stat, stat, stat)
STAT_FUNCTION(stat64, stat, stat64)
STAT_FUNCTION(lstat, lstat, stat)
STAT_FUNCTION(lstat64, lstat, stat64)

// A server removes its old pid file or socket. That seems to succeed, and the real one stays.
EXPORT int unlink(const char *path) {
  return next()->unlink(substitute_of(path)) < 0 && !was_refused() ? -1 : 0;
}

EXPORT int rename(const char *from, const char *to) {
  if (!has_substitute(from) || !add_substitute(to))
    return next()->rename(from, to);
  struct text old = {0};
  text_add(&old, bytes_of_string(substitute_of(from)));
  return (int)as_libc(KERNEL(rename, old.data, substitute_of(to)));
}
