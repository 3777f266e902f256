// This file looks up the C library's own versions of the functions that we replace.
#include "preload/preload.h"

#include <dlfcn.h>

struct server *active_server;

// pthread_atfork() needs this. The start files would define it, but the library is linked without.
__attribute__((weak, used)) void *library_handle __asm__("__dso_handle");

// A sanitizer may call one of our functions before any constructor has run.
const struct libc *libc(void) {
  static struct libc functions;
  static bool is_filled;
  if (!is_filled) {
#define X(name) functions.name = dlsym(RTLD_NEXT, #name);
    LIBC_FUNCTIONS(X)
#undef X
    is_filled = true;
  }
  return &functions;
}
