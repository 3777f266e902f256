// Prints a variable that holds a secret: before it crashes, or with EXPIRED as it fails to start.
#include "harness.h"

#ifdef EXPIRED
__attribute__((constructor)) static void check_licence(void) {
  fprintf(stderr, "licence %s has expired\n", getenv("KEY"));
  exit(3);
}
#endif

HARNESS {
  if (size && data[0] == 'B') {
    fprintf(stderr, "licence %s does not allow that\n", getenv("KEY"));
    abort();
  }
  return 0;
}
