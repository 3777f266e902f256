// Half of all inputs hit a shallow bug, whichever of their bytes is changed. Another lies deeper.
#include "harness.h"

static NOINLINE void shallow(uint8_t sum) {
#ifdef SMASH // The crash follows an overrun that reaches the frames of the harness's callers.
  for (int i = 0; sum & 1 && i < 1024; i++)
    ((volatile char *)__builtin_frame_address(0))[i] = 'A';
#endif
#ifdef SEGV
  if (sum & 1)
    *(volatile int *)(uintptr_t)(sink & 0) = 1;
#else
  if (sum & 1)
    abort();
#endif
}

static NOINLINE void deep(const uint8_t *data, size_t size) {
  if (size >= 4 && data[0] == 'D' && step() && data[1] == 'E' && step() && data[2] == 'E' &&
      step() && data[3] == 'P')
    abort();
}

// A run that does not reach its end leaves `is_busy` set, as it might a lock.
static void parse(const uint8_t *data, size_t size) {
  static volatile bool is_busy;
#ifdef FRAGILE
  if (is_busy)
    abort();
#endif
  is_busy = true;
  uint8_t sum = 0;
  for (size_t i = 0; i < size; i++)
    sum += data[i];
  shallow(sum);
  deep(data, size);
  is_busy = false;
}
