#include "ladder.h"

HARNESS {
  climb(data, size);
  return 0;
}
