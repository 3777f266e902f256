// The ladder, at a pace that leaves the cores to the daemon.
#include "ladder.h"

HARNESS {
  usleep(5000);
  climb(data, size);
  return 0;
}
