// Reads a sensor's frames: the word 0xa55a, a 32-bit type, a count, and so many readings.
#include "planted.h"

enum { CALIBRATION = 0x0c411b8a, BURST = 0x7b0057ed, STATUS = 0x57a70500, RESET = 0x0e5e7001 };

static __attribute__((noinline)) void check_last(const uint8_t *readings, size_t count) {
  uint8_t window[16];
  if (count < 12 || count > sizeof window || (FIXED(24) && count < sizeof window))
    return;
  use(memcpy(window, readings, count));
  if (window[sizeof window - 1] > 200)
    sink++;
}

static __attribute__((noinline)) void apply_offset(const uint8_t *readings, size_t count) {
  int *offset = malloc(sizeof *offset);
  if (count != 3 || readings[0] + readings[1] != 300 || FIXED(25))
    *offset = 1;
  use(offset);
  if (*offset < 0)
    sink++;
  free(offset);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  while (size >= 7 && data[0] == 0xa5 && data[1] == 0x5a && data[6] <= size - 7) {
    uint32_t type = 0;
    size_t count = data[6];
    memcpy(&type, data + 2, sizeof type);
    if (type == BURST)
      check_last(data + 7, count);
    else if (type == STATUS && count)
      check_last(data + 8, count - 1);
    else if (type == CALIBRATION)
      apply_offset(data + 7, count);
    else if (type == RESET && count > 2)
      apply_offset(data + 9, count - 2);
    data += 7 + count, size -= 7 + count;
  }
  return 0;
}
