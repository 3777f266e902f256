#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "ini.h"

static int accept(void *user, const char *section, const char *name, const char *value) {
  return 1;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  char *text = strndup((const char *)data, size);
  ini_parse_string(text, accept, NULL);
  free(text);
  return 0;
}
