// Three bugs that only a seed or a token can reach: each needs eleven bytes with the right hash.
#include <stdint.h>
#include <stdlib.h>

static __attribute__((noinline)) void sesame(void) { abort(); }
static __attribute__((noinline)) void pocus(void) { __builtin_trap(); }
static __attribute__((noinline)) void cadabra(void) { *(volatile int *)0 = 0; }

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  uint64_t hash = 14695981039346656037U;
  for (size_t i = 0; i < 11 && i < size; i++)
    hash = (hash ^ data[i]) * 1099511628211U;
  if (hash == 0x973571b0f8a8c691)
    sesame();
  if (hash == 0x3abf55ee3745e9ff)
    pocus();
  if (hash == 0x14ff8122fdff16b3)
    cadabra();
  return 0;
}
