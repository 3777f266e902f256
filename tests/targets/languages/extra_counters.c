// Only libFuzzer's extra counters show progress towards this harness's planted bug.
#include <stdint.h>
#include <stdlib.h>

enum { LENGTH = 6 };

#ifndef WITHOUT_COUNTERS
__attribute__((section("__libfuzzer_extra_counters")))
#endif
static volatile uint8_t progress[LENGTH + 1];

__attribute__((no_sanitize("coverage"), noinline)) static void check(const uint8_t *data,
                                                                     size_t size) {
  size_t right = 0;
  while (right < LENGTH && right < size && (uint8_t)(data[right] * 37 + right) == 200)
    right++;
  progress[right] = 1;
  if (right == LENGTH)
    abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  check(data, size);
  return 0;
}
