// The programs in this folder share these. Each has a bug that only its options lead to.
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static volatile int sink;

// This reads the start of a file as a string, or exits.
static size_t read_text(const char *path, char *text, size_t capacity) {
  FILE *file = path ? fopen(path, "rb") : stdin;
  if (!file)
    exit(3);
  size_t size = fread(text, 1, capacity - 1, file);
  text[size] = 0;
  fclose(file);
  return size;
}

// This gives mutations of the input file some edges to find.
static void count_words(const char *text) {
  for (; *text; text++)
    if (*text == ' ')
      sink++;
    else if (*text == '\n')
      sink--;
}
