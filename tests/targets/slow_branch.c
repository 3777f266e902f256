// An input that starts with S takes far longer. Counts each kind in the file $COUNTS.
#include "harness.h"

#include <fcntl.h>
#include <sys/mman.h>

static uint64_t *counts;

int LLVMFuzzerInitialize(int *argc, char ***argv) {
  counts = mmap(NULL, 16, PROT_READ | PROT_WRITE, MAP_SHARED, open(getenv("COUNTS"), O_RDWR), 0);
  return 0;
}

#define SPIN                                                                                       \
  for (int i = 0; i < 250 && step(); i++)                                                          \
    sink += i;
#define SPIN_8 SPIN SPIN SPIN SPIN SPIN SPIN SPIN SPIN
#define SPIN_64 SPIN_8 SPIN_8 SPIN_8 SPIN_8 SPIN_8 SPIN_8 SPIN_8 SPIN_8

HARNESS {
  bool slow = size && data[0] == 'S';
  counts[slow]++;
  if (slow) {
    SPIN_64 SPIN_64
  }
  return 0;
}
