#include "notes.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  const char text[] = {(char)(size ? data[0] : 0), 0};
  notes_format_twice(text);
  return 0;
}
