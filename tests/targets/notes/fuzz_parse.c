#include "notes.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  notes_parse(data, size, 0);
  return 0;
}
