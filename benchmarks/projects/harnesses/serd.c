#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "serd/serd.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  char *text = strndup((const char *)data, size);
  SerdReader *reader = serd_reader_new(SERD_TURTLE, NULL, NULL, NULL, NULL, NULL, NULL);
  serd_reader_read_string(reader, (const uint8_t *)text);
  serd_reader_free(reader);
  free(text);
  return 0;
}
