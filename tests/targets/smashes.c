// Writes past an array on the stack. Some inputs make it return to an illegal instruction.
#include "harness.h"

#include <sys/mman.h>

static NOINLINE void store(size_t place, void *address) {
  void *volatile slots[2];
  slots[place % 5] = address;
}

HARNESS {
  static void *page;
  if (!page) {
    page = mmap(NULL, 2, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *(uint16_t *)page = 0x0b0f; // ud2
  }
  store(size, page);
  sink = 1;
  return 0;
}
