// A harness: Kraken calls this function with each input.
#include "config.h"

#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  config_check((const char *)data, size);
  return 0;
}
