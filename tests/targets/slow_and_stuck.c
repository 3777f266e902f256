// One input hangs, beside others that are only slow or hungry. Some leave through exit().
#include "harness.h"

static NOINLINE void spin(void) {
  for (;;)
    sink++;
}

static NOINLINE void hog(void) {
  char *volatile block = malloc(1 << 30);
  memset(block, 1, 1 << 30);
  free(block);
}

static NOINLINE void check_version(void) { exit(1); }

HARNESS {
#if defined(EXITS)
  if (size && data[0] == 'Q')
    check_version();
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
