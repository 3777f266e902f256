// Numbers that are written out: decimal, negative and hexadecimal.
#include "puzzle.h"

HARNESS {
  char text[64] = {0};
  char *rest = text;
  memcpy(text, data, size < sizeof text ? size : sizeof text - 1);
  if (strtol(rest, &rest, 10) == 918273645 && step() && strtol(rest, &rest, 10) == -5647382 &&
      step() && strtoul(rest, &rest, 16) == 0xc0ffee42)
    abort();
  return 0;
}
