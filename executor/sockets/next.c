// This file looks up the functions that the emulation replaces, in the libraries that come after.
#include "sockets/sockets.h"

#include <dlfcn.h>

// A sanitizer may call one of our functions before any constructor has run.
const struct next *next(void) {
  static struct next functions;
  static bool is_filled;
  if (!is_filled) {
#define X(name) functions.name = dlsym(RTLD_NEXT, #name);
    NEXT_FUNCTIONS(X)
#undef X
    is_filled = true;
  }
  return &functions;
}
