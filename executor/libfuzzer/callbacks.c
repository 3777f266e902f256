// This file passes on the comparisons that clang's instrumentation and the sanitizers report.
#include "libfuzzer/libfuzzer.h"

// Objects are loaded at whole pages, so the low bits of an address are the same in every process.
// The rest are too, unless a container forbids turning off the randomisation of addresses.
#define SITE(address) ((uint32_t)(uintptr_t)(address))

#define X(name, type, flags)                                                                       \
  void libfuzzer_##name(type a, type b) {                                                          \
    if (libfuzzer_gate)                                                                            \
      libfuzzer_hooks->compare(libfuzzer_hooks->context, SITE(__builtin_return_address(0)), a, b,  \
                               sizeof(type) | (flags));                                            \
  }
LIBFUZZER_COMPARISONS(X)
#undef X

void libfuzzer_switch(uint64_t value, const uint64_t *cases) {
  if (libfuzzer_gate)
    libfuzzer_hooks->compare_cases(libfuzzer_hooks->context, SITE(__builtin_return_address(0)),
                                   value, cases);
}

static void compare(void *caller, const uint8_t *a, size_t a_limit, const uint8_t *b,
                    size_t b_limit, enum kraken_bytes_kind kind) {
  if (libfuzzer_gate)
    libfuzzer_hooks->compare_bytes(libfuzzer_hooks->context, SITE(caller), a, a_limit, b, b_limit,
                                   kind);
}

void libfuzzer_memcmp(void *caller, const uint8_t *a, const uint8_t *b, size_t size) {
  compare(caller, a, size, b, size, KRAKEN_BYTES_MEMORY);
}

void libfuzzer_strncmp(void *caller, const uint8_t *a, const uint8_t *b, size_t size) {
  compare(caller, a, size, b, size, KRAKEN_BYTES_STRING);
}

void libfuzzer_strcmp(void *caller, const uint8_t *a, const uint8_t *b) {
  compare(caller, a, SIZE_MAX, b, SIZE_MAX, KRAKEN_BYTES_STRING);
}

void libfuzzer_strstr(void *caller, const uint8_t *text, const uint8_t *part) {
  compare(caller, text, SIZE_MAX, part, SIZE_MAX, KRAKEN_BYTES_STRING_SEARCH);
}

void libfuzzer_memmem(void *caller, const uint8_t *text, size_t size, const uint8_t *part,
                      size_t part_size) {
  compare(caller, text, size, part, part_size, KRAKEN_BYTES_MEMORY_SEARCH);
}
