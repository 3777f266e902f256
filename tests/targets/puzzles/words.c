// A keyword that occurs only within a long message, and must be a whole word of a valid sentence.
#include "puzzle.h"

const char *volatile message = "a rule may not be marked unconditionally when it has a guard";

BLIND bool is_marked(const uint8_t *data, size_t size) {
  return size == 24 && memcmp(data + 5, message + 25, 15) == 0 && data[4] == ' ' && data[20] == ' ';
}

HARNESS {
  if (is_marked(data, size))
    abort();
  return 0;
}
