// A small harness. With -DHANGS=1, it loops for ever on one first byte in 256.
#include <stddef.h>
#include <stdint.h>

static volatile int sink;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  while (HANGS && size && data[0] == 0xA7)
    sink = 1;
  for (size_t i = 0; i < size && i < 16; i++)
    if (data[i] % 3)
      sink = data[i];
  return 0;
}
