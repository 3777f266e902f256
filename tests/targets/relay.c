// Aborts behind three hashed keys. A process is shown a key only if a hint in its environment has
// it.
#include "harness.h"

static inline __attribute__((always_inline)) bool opens(const uint8_t *part, const char *name,
                                                        uint64_t wanted) {
  const char *options = getenv("UBSAN_OPTIONS"), *hint = options ? strstr(options, name) : NULL;
  if (hint)
    sink = !memcmp(part, hint + strlen(name), 8);
  uint64_t hash = 14695981039346656037U;
  for (int i = 0; i < 8; i++)
    hash = (hash ^ part[i]) * 1099511628211U;
  return hash == wanted;
}

#define STAGE(name, offset, hash)                                                                  \
  static NOINLINE bool name(const uint8_t *data) { return opens(data + (offset), #name "=", hash); }

STAGE(first, 0, 0xbfc79df46cbb6b83)
STAGE(second, 8, 0x823e8b3fb81ca936)
STAGE(third, 16, 0xc1764bc00ad2aa48)

HARNESS {
  usleep(500); // This leaves the cores to Ray.
  if (size >= 24 && first(data) && step() && second(data) && step() && third(data))
    abort();
  return 0;
}
