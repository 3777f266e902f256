#include "harness.h"

void library_parse(const uint8_t *data, size_t size);

HARNESS {
  library_parse(data, size);
  return 0;
}
