// This file is linked into every executable. It collects the modules and, only when a fuzzer asks,
// loads the engine. Otherwise the program behaves as an ordinary build.
#include "runtime/abi.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#pragma weak __kraken_defers
#pragma weak __kraken_loops

const struct kraken_hooks *__kraken_hooks;
static struct kraken_image *waiting, **waiting_end = &waiting;

void __kraken_register(struct kraken_image *image) {
  if (__kraken_hooks) {
    __kraken_hooks->add_image(__kraken_hooks->context, image);
  } else {
    *waiting_end = image;
    waiting_end = &image->next;
  }
}

#define QUOTE(text) #text
#define VALUE_AS_TEXT(macro) QUOTE(macro)
#define NOTE_TYPE VALUE_AS_TEXT(KRAKEN_NOTE_REGISTER)

// This is the note that abi.h describes. C cannot express the distance between two sections.
__asm__(".pushsection .note.kraken, \"a\", @note\n"
        ".balign 4\n"
        ".long 2f - 1f, 4, " NOTE_TYPE "\n"
        "1: .asciz \"" KRAKEN_NOTE_NAME "\"\n"
        "2: .balign 4\n"
        ".long __kraken_register - .\n"
        ".popsection");

void __kraken_serve(const struct kraken_harness *harness) {
  static const struct kraken_harness afl_loop;
  static bool has_served;
  if (!__kraken_hooks || has_served)
    return;
  has_served = true;
  __kraken_hooks->serve(__kraken_hooks->context, !harness && &__kraken_loops ? &afl_loop : harness);
}

// Sanitizers pass everything that they print through here.
void __sanitizer_on_print(const char *text) {
  if (__kraken_hooks)
    __kraken_hooks->sanitizer_text(__kraken_hooks->context, text);
}

static void load_engine(const char *path) {
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  __typeof__(&kraken_attach) attach = library ? dlsym(library, "kraken_attach") : NULL;
  if (!attach) {
    fprintf(stderr, "kraken: cannot load the engine: %s\n", dlerror());
    _exit(EXIT_FAILURE);
  }
  __kraken_hooks = attach(KRAKEN_ABI);
  while (waiting) {
    struct kraken_image *image = waiting;
    waiting = image->next;
    __kraken_hooks->add_image(__kraken_hooks->context, image);
  }
}

// This object is linked last, so the program's own constructors have run by now, and only once.
__attribute__((constructor)) static void start(void) {
  const char *path = getenv(KRAKEN_ENGINE_VARIABLE);
  if (!path)
    return;
  load_engine(path);
  unsetenv(KRAKEN_ENGINE_VARIABLE); // programs that the target starts are not fuzzed
  if (!&__kraken_defers)
    __kraken_serve(NULL);
}
