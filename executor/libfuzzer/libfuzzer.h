// The files in this folder run a program that was linked with libFuzzer, without a rebuild. Rust's
// cargo-fuzz makes such programs too.
//
// The program's calls are bound to its own copy of libFuzzer. So before main(), the first bytes of
// those functions are replaced, in memory, by jumps to ours. libFuzzer itself then never runs.
#pragma once

#include "runtime/abi.h"

// ---- takeover.c ----

// This is called before main(). It does nothing unless a fuzzer has started a libFuzzer program.
void libfuzzer_take_over(void);

// ---- modules.c ----

// This holds the engine's hooks. Whoever attaches the engine sets it.
extern const struct kraken_hooks *libfuzzer_hooks;

// Comparisons are reported only while this is not zero.
extern uint8_t libfuzzer_gate;

// This gives the engine the counters of each loaded object that clang has instrumented.
void libfuzzer_add_modules(void);

// ---- callbacks.c ----

// Each of these stands in for the function of libFuzzer's whose name ends as its own does.
// clang-format off
#define LIBFUZZER_COMPARISONS(X)                                                                   \
  X(const_cmp1, uint8_t, KRAKEN_COMPARE_CONSTANT) X(cmp1, uint8_t, 0)                              \
  X(const_cmp2, uint16_t, KRAKEN_COMPARE_CONSTANT) X(cmp2, uint16_t, 0)                            \
  X(const_cmp4, uint32_t, KRAKEN_COMPARE_CONSTANT) X(cmp4, uint32_t, 0)                            \
  X(const_cmp8, uint64_t, KRAKEN_COMPARE_CONSTANT) X(cmp8, uint64_t, 0)
// clang-format on

// Assembly refers to these, which link-time optimisation does not see.
#define X(name, type, flags) __attribute__((used)) void libfuzzer_##name(type a, type b);
LIBFUZZER_COMPARISONS(X)
#undef X
__attribute__((used)) void libfuzzer_switch(uint64_t value, const uint64_t *cases);

// A sanitizer's interceptors call these, and so do libFuzzer's own. Each ignores the result that
// follows its arguments, and also serves the variant that ignores case.
void libfuzzer_memcmp(void *caller, const uint8_t *a, const uint8_t *b, size_t size);
void libfuzzer_strncmp(void *caller, const uint8_t *a, const uint8_t *b, size_t size);
void libfuzzer_strcmp(void *caller, const uint8_t *a, const uint8_t *b);
void libfuzzer_strstr(void *caller, const uint8_t *text, const uint8_t *part);
void libfuzzer_memmem(void *caller, const uint8_t *text, size_t size, const uint8_t *part,
                      size_t part_size);
