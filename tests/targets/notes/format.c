#include "notes.h"

static int width_of(char letter) {
  if (letter == '\t')
    return 8;
  if (letter < ' ')
    return 4;
  if (letter == '"')
    return 2;
  return 1;
}

int notes_format(const char *text) {
  int width = 0;
  while (*text)
    width += width_of(*text++);
  return width;
}

int notes_format_twice(const char *text) { return 2 * notes_format(text); }
