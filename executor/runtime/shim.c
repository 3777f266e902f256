// Linked last into every executable and shared library. All its symbols are hidden, so each module
// has its own, links with --no-undefined, and loads into programs that Kraken did not build.
#include "runtime/abi.h"

#pragma weak __kraken_register
#pragma GCC visibility push(hidden)

// The linker defines the bounds of each section that exists.
#define BOUNDS(type, name, section)                                                                \
  extern type name##_start[] __asm__("__start_" section) __attribute__((weak));                    \
  extern type name##_end[] __asm__("__stop_" section) __attribute__((weak));                       \
  __asm__(".hidden __start_" section "\n.hidden __stop_" section)

BOUNDS(uint8_t, counters, "__sancov_cntrs");
BOUNDS(uint8_t, regions, "__kraken_regions");
BOUNDS(const struct kraken_pc, pcs, "__sancov_pcs");
BOUNDS(const uintptr_t, region_pcs, "__kraken_region_pcs");
BOUNDS(const uint8_t, tokens, "__kraken_tokens");

#define PADDING(name, in)                                                                          \
  static uint8_t name[KRAKEN_PAGE] __attribute__((section(in), aligned(KRAKEN_PAGE), used))

PADDING(counters_padding, "__sancov_cntrs");
PADDING(regions_padding, "__kraken_regions");

uint8_t __kraken_gate;
static struct kraken_image image;

__attribute__((constructor(101))) static void register_image(void) {
  image = (struct kraken_image){
      .abi = KRAKEN_ABI,
      .gate = &__kraken_gate,
      .counters = {counters_start, counters_end, counters_padding},
      .regions = {regions_start, regions_end, regions_padding},
      .pcs = pcs_start,
      .pcs_end = pcs_end,
      .region_pcs = region_pcs_start,
      .region_pcs_end = region_pcs_end,
      .tokens = tokens_start,
      .tokens_end = tokens_end,
  };
  if (__kraken_register)
    __kraken_register(&image);
}

// Clang calls these, but the section bounds above already say everything.
void __sanitizer_cov_8bit_counters_init(const void *start, const void *end) {}
void __sanitizer_cov_pcs_init(const void *start, const void *end) {}

// Objects that were built for libFuzzer may call these.
void __sanitizer_cov_trace_pc_indir(uintptr_t callee) {}
void __sanitizer_cov_trace_div4(uint32_t divisor) {}
void __sanitizer_cov_trace_div8(uint64_t divisor) {}
void __sanitizer_cov_trace_gep(uintptr_t index) {}

// The callbacks test the gate again, for code that was built without the pass.
#define SITE() ((uint32_t)((uintptr_t)__builtin_return_address(0) - (uintptr_t)(&image)))

#define COMPARE(name, type, flags)                                                                 \
  void __sanitizer_cov_trace_##name(type a, type b) {                                              \
    if (__kraken_gate)                                                                             \
      image.hooks->compare(image.hooks->context, SITE(), a, b, sizeof(type) | (flags));            \
  }

COMPARE(cmp1, uint8_t, 0)
COMPARE(cmp2, uint16_t, 0)
COMPARE(cmp4, uint32_t, 0)
COMPARE(cmp8, uint64_t, 0)
COMPARE(const_cmp1, uint8_t, KRAKEN_COMPARE_CONSTANT)
COMPARE(const_cmp2, uint16_t, KRAKEN_COMPARE_CONSTANT)
COMPARE(const_cmp4, uint32_t, KRAKEN_COMPARE_CONSTANT)
COMPARE(const_cmp8, uint64_t, KRAKEN_COMPARE_CONSTANT)

void __sanitizer_cov_trace_switch(uint64_t value, const uint64_t *cases) {
  if (__kraken_gate)
    image.hooks->compare_cases(image.hooks->context, SITE(), value, cases);
}

void __kraken_trace_bytes(const uint8_t *a, size_t a_limit, const uint8_t *b, size_t b_limit,
                          uint32_t kind) {
  if (__kraken_gate)
    image.hooks->compare_bytes(image.hooks->context, SITE(), a, a_limit, b, b_limit, kind);
}

#pragma GCC visibility pop
