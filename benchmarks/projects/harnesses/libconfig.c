#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "libconfig.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  char *text = strndup((const char *)data, size);
  config_t config;
  config_init(&config);
  config_read_string(&config, text);
  config_destroy(&config);
  free(text);
  return 0;
}
