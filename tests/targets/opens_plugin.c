// Opens the library at $PLUGIN only once an input asks for it.
#include "harness.h"

#include <dlfcn.h>

HARNESS {
  if (size && data[0] == '+') {
    void (*parse)(const uint8_t *, size_t) =
        dlsym(dlopen(getenv("PLUGIN"), RTLD_NOW), "library_parse");
    parse(data + 1, size - 1);
  }
  return 0;
}
