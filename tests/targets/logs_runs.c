// Appends each input to the file $LOG, as a line in hexadecimal. An input's first letter chooses
// its path, unless the file $OFF exists.
#include "harness.h"

#include <stdio.h>

#define PATH(letter)                                                                               \
  static NOINLINE void path_##letter(void) { sink += #letter[0]; }
#define CASE(letter)                                                                               \
  if (data[0] == #letter[0])                                                                       \
    path_##letter();
#define LETTERS(X) X(a) X(b) X(c) X(d) X(e) X(f) X(g) X(h) X(i) X(j) X(k) X(l) X(m) X(n) X(o) X(p)
#define MORE_LETTERS(X) X(q) X(r) X(s) X(t) X(u) X(v) X(w) X(x) X(y) X(z)

LETTERS(PATH)
MORE_LETTERS(PATH)

__attribute__((no_sanitize("coverage"))) static NOINLINE void log_run(const uint8_t *data,
                                                                      size_t size) {
  FILE *log = fopen(getenv("LOG"), "a");
  for (size_t i = 0; i < size; i++)
    fprintf(log, "%02x", data[i]);
  fputc('\n', log);
  fclose(log);
}

HARNESS {
  log_run(data, size);
  if (!size || !access(getenv("OFF"), F_OK))
    return 0;
  LETTERS(CASE)
  MORE_LETTERS(CASE)
  return 0;
}
