// Does what sanitizers can report, but OSS-Fuzz does not count as a bug.
#include <cstdint>
#include <cstdlib>

static void *volatile block;
static volatile uint32_t hash = UINT32_MAX;

__attribute__((noinline)) static void ask_for_too_much() {
  block = malloc(SIZE_MAX / 2);
  free(block);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size != 1)
    return 0;
  if (data[0] == 'H')
    ask_for_too_much();
  if (data[0] == 'U')
    hash = hash * 31 + data[0];
  if (data[0] == 'M') {
    block = new char;
    free(block);
  }
  return 0;
}
