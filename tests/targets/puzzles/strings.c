// The library's comparisons, with words that are made at run time and so are no tokens.
#include "puzzle.h"

#include <strings.h>

static const char *word(uint64_t number) {
  static char text[11];
  for (size_t i = 0; i + 1 < sizeof text; i++)
    text[i] = (char)('a' + ((number = opaque(number) * 6364136223846793005U + 1) >> 40) % 26);
  return text;
}

HARNESS {
  char text[128] = {0};
  memcpy(text, data, size < sizeof text ? size : sizeof text - 1);
  if (memcmp(text, word(1), 10) == 0 && strncasecmp(text + 10, word(2), 10) == 0 &&
      strstr(text + 20, word(3)) && strcmp(text + 40, word(4)) == 0)
    abort();
  return 0;
}
