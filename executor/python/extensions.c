// This file has what native extensions expect to find in the process that loads them.
#include "libfuzzer/libfuzzer.h"
#include "python/python.h"

// These extensions were loaded before the script imported Atheris.
static struct kraken_image *waiting, **waiting_end = &waiting;

struct kraken_image *python_take_waiting_image(void) {
  struct kraken_image *image = waiting;
  waiting = image ? image->next : NULL;
  return image;
}

// An extension that our compilers built calls this as it is loaded.
EXPORT void __kraken_register(struct kraken_image *image) {
  if (libfuzzer_hooks) {
    libfuzzer_hooks->add_image(libfuzzer_hooks->context, image);
  } else {
    *waiting_end = image;
    waiting_end = &image->next;
  }
}

// One that clang built with -fsanitize=fuzzer-no-link calls the rest. A preloaded sanitizer has
// its own, which do nothing, and then only its counters are used.
EXPORT void __sanitizer_cov_pcs_init(void) {
  if (libfuzzer_hooks)
    libfuzzer_add_modules();
}

EXPORT void __sanitizer_cov_8bit_counters_init(void) {}
EXPORT void __sanitizer_cov_trace_pc_indir(void) {}
EXPORT _Thread_local uintptr_t __sancov_lowest_stack;

// The callback must see its caller's address, so these jump to it.
#define FORWARD(name, ...)                                                                         \
  EXPORT __attribute__((naked)) void __sanitizer_cov_trace_##name(void) {                          \
    __asm__("jmp libfuzzer_" #name);                                                               \
  }
LIBFUZZER_COMPARISONS(FORWARD)
FORWARD(switch)
