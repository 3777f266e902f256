// Crashes only when the input "B" follows "A" in one process.
#include "harness.h"

HARNESS {
  static bool armed;
  if (size == 1 && data[0] == 'B' && armed)
    abort();
  armed |= size == 1 && data[0] == 'A';
  return 0;
}
