// Linked into every executable. It collects the modules and, only when a fuzzer asks, loads the
// engine. Otherwise the program behaves as an ordinary build.
#include "runtime/abi.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

// Defined only where the harness driver supplied main().
extern const char __kraken_driver __attribute__((weak));

// Objects built with -fsanitize=fuzzer-no-link refer to this.
__attribute__((weak)) _Thread_local uintptr_t __sancov_lowest_stack;

static const struct kraken_hooks *hooks;
static struct kraken_image *waiting, **waiting_end = &waiting;

void __kraken_register(struct kraken_image *image) {
  if (hooks) {
    hooks->add_image(hooks->context, image);
  } else {
    *waiting_end = image;
    waiting_end = &image->next;
  }
}

void __kraken_serve(const struct kraken_harness *harness) {
  if (hooks)
    hooks->serve(hooks->context, harness);
}

// Sanitizers pass everything that they print through here.
void __sanitizer_on_print(const char *text) {
  if (hooks)
    hooks->sanitizer_text(hooks->context, text);
}

static void load_engine(const char *path) {
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  __typeof__(&kraken_attach) attach = library ? dlsym(library, "kraken_attach") : NULL;
  if (!attach) {
    fprintf(stderr, "kraken: cannot load the engine: %s\n", dlerror());
    _exit(EXIT_FAILURE);
  }
  hooks = attach(KRAKEN_ABI);
  while (waiting) {
    struct kraken_image *image = waiting;
    waiting = image->next;
    hooks->add_image(hooks->context, image);
  }
}

// This object is linked last, so the program's own constructors have run by now, and only once.
__attribute__((constructor)) static void start(void) {
  const char *path = getenv(KRAKEN_ENGINE_VARIABLE);
  if (!path)
    return;
  load_engine(path);
  unsetenv(KRAKEN_ENGINE_VARIABLE); // programs that the target starts are not fuzzed
  if (!&__kraken_driver)
    __kraken_serve(NULL);
}
