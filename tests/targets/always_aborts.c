#include "harness.h"

HARNESS {
  fputs("licence server unreachable\n", stderr);
  abort();
}
