// By default one input hangs, and another takes too much memory. Macros choose other troubles.
#include "harness.h"

NOINLINE void spin(void) {
  for (;;)
    sink++;
}

NOINLINE void hog(void) {
  char *volatile block = malloc(1 << 30);
  memset(block, 1, 1 << 30);
  free(block);
}

NOINLINE void check_version(void) { exit(1); }

NOINLINE bool is_key(const uint8_t *data) { return !memcmp(data, "password", 8); }

NOINLINE void first(void) { sink = 1, abort(); }

NOINLINE void second(void) { sink = 2, abort(); }

HARNESS {
#if defined(EXITS)
  if (size && data[0] == 'Q')
    check_version();
#elif defined(NESTED)
  // Removing the first byte from an input of the first bug gives an input of the second.
  if (size == 9 && is_key(data + 1))
    first();
  if (size == 8 && is_key(data))
    second();
#elif defined(SLOW)
  if (size > 100)
    usleep(40000);
#else
  if (size && data[0] == 'L')
    spin();
  if (size && data[0] == 'M')
    hog();
#endif
  return 0;
}
