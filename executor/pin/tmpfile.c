// The C library's tmpfile() ignores TMPDIR, and a confined target cannot write to /tmp.
#undef _FORTIFY_SOURCE
#include "pin/pin.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

EXPORT FILE *tmpfile(void) {
  const char *folder = getenv("TMPDIR");
  int file = folder ? open(folder, O_TMPFILE | O_RDWR, S_IRUSR | S_IWUSR) : -1;
  return file >= 0 ? fdopen(file, "w+") : NEXT(tmpfile)();
}

EXPORT FILE *tmpfile64(void) { return tmpfile(); }
