// A library for uses_library.c, with two crashes and one that happens inside the C library.
#include "harness.h"

static int *volatile nowhere;

NOINLINE static void read_header(void) { sink = *nowhere; }

NOINLINE void read_body(void) { *nowhere = 1; }

NOINLINE void read_name(void) { sink = (int)strlen((const char *)nowhere); }

void library_parse(const uint8_t *data, size_t size) {
  if (size && data[0] == 'H')
    read_header();
  if (size && data[0] == 'B')
    read_body();
  if (size && data[0] == 'N')
    read_name();
  step();
}
