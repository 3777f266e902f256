// This file replaces the system's sources of random bytes with one fixed sequence.
#undef _FORTIFY_SOURCE // which makes open() an inline function
#include "engine/random.h"
#include "pin/pin.h"
#include "protocol.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { DEVICE_BYTES = 1 << 18 };

static struct rng rng;
// As zeros outside the library's file, it would be one more mapping for each fork to copy.
__attribute__((section(".data"))) static char device_path[PATH_MAX];

void *pin_next(const char *name) { return dlsym(RTLD_NEXT, name); }

void kraken_pin_reset(void) {
  rng.state = 0;
  pin_reset_clocks();
}

static void fill(struct rng *source, uint8_t *out, size_t size) {
  for (size_t i = 0; i < size; i++)
    out[i] = (uint8_t)rng_next(source);
}

// This fills the buffer from the fixed sequence.
EXPORT ssize_t getrandom(void *out, size_t size, unsigned flags) {
  fill(&rng, out, size);
  return (ssize_t)size;
}

// These give bytes and numbers from the same sequence.
EXPORT int getentropy(void *out, size_t size) { return fill(&rng, out, size), 0; }
EXPORT void arc4random_buf(void *out, size_t size) { fill(&rng, out, size); }
EXPORT uint32_t arc4random(void) { return (uint32_t)rng_next(&rng); }
EXPORT uint32_t arc4random_uniform(uint32_t limit) { return rng_below(&rng, limit); }

// std::random_device calls this. The real one would ask the processor.
EXPORT uint32_t random_device_value(void *device) __asm__("_ZNSt13random_device9_M_getvalEv");
uint32_t random_device_value(void *device) { return arc4random(); }

// The host makes the scratch folder TMPDIR, but the program may change that.
__attribute__((constructor)) static void name_device(void) {
  const char *folder = getenv("TMPDIR");
  if (folder)
    snprintf(device_path, sizeof device_path, "%s/" KRAKEN_OWN_FILES "random", folder);
}

static bool make_device(void) {
  if (syscall(SYS_access, device_path, R_OK) == 0)
    return true;
  long file = syscall(SYS_open, device_path, O_WRONLY | O_CREAT, S_IRUSR | S_IWUSR);
  struct rng source = {1};
  uint8_t block[1024];
  for (size_t done = 0; file >= 0 && done < DEVICE_BYTES; done += sizeof block) {
    fill(&source, block, sizeof block);
    syscall(SYS_write, file, block, sizeof block);
  }
  return file >= 0 && syscall(SYS_close, file) == 0;
}

// A file stands in for the random devices.
static const char *redirect(const char *path) {
  const char *volatile maybe_null = path; // whatever the header says
  bool is_device = maybe_null && (!strcmp(path, "/dev/urandom") || !strcmp(path, "/dev/random"));
  return is_device && device_path[0] && make_device() ? device_path : path;
}

// Another preloaded library may want to see these too, so each goes on to the next one's.
#define OPEN(name)                                                                                 \
  static __typeof__(&(name)) next_##name;                                                          \
  EXPORT int name(const char *path, int flags, ...) {                                              \
    va_list rest;                                                                                  \
    va_start(rest, flags);                                                                         \
    mode_t mode = flags & (O_CREAT | O_TMPFILE) ? va_arg(rest, mode_t) : 0;                        \
    va_end(rest);                                                                                  \
    return (next_##name ? next_##name : NEXT(name))(flags & O_ACCMODE ? path : redirect(path),     \
                                                    flags, mode);                                  \
  }

#define FOPEN(name)                                                                                \
  static __typeof__(&(name)) next_##name;                                                          \
  EXPORT FILE *name(const char *restrict path, const char *restrict mode) {                        \
    return (next_##name ? next_##name : NEXT(name))(*mode == 'r' ? redirect(path) : path, mode);   \
  }

OPEN(open)
OPEN(open64)
FOPEN(fopen)
FOPEN(fopen64)

// These are looked up before the fork point, or every run would do it.
__attribute__((constructor)) static void look_up(void) {
  next_open = NEXT(open), next_open64 = NEXT(open64);
  next_fopen = NEXT(fopen), next_fopen64 = NEXT(fopen64);
}
