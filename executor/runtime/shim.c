// This file is linked last into every executable and shared library. Its state is hidden and all
// that it imports is weak, so each module has its own, links with --no-undefined, and loads into
// programs that Kraken did not build.
#include "runtime/abi.h"

#include <link.h>
#include <stdbool.h>

#pragma weak __kraken_register
#pragma weak dl_iterate_phdr

// ThreadSanitizer defines this.
__attribute__((weak)) void AnnotateBenignRaceSized(const char *file, int line,
                                                   const volatile void *start, size_t size,
                                                   const char *reason);

// Objects that were built with other kinds of -fsanitize-coverage, by clang or by gcc, refer to
// these. They are weak, so that a program's own or a sanitizer's take their place, and visible, so
// that they also serve a library that another compiler linked.
#define IGNORED(name)                                                                              \
  __attribute__((weak)) void __sanitizer_cov_##name(void) {}
#define IGNORED_IN_EACH_WIDTH(name)                                                                \
  IGNORED(name##1) IGNORED(name##2) IGNORED(name##4) IGNORED(name##8) IGNORED(name##16)

IGNORED(trace_pc)
IGNORED(trace_pc_entry)
IGNORED(trace_pc_exit)
IGNORED(trace_pc_indir)
IGNORED(trace_pc_guard)
IGNORED(trace_pc_guard_init)
IGNORED(bool_flag_init)
IGNORED(cfs_init)
IGNORED(stack_depth)
IGNORED(trace_cmpf)
IGNORED(trace_cmpd)
IGNORED(trace_div4)
IGNORED(trace_div8)
IGNORED(trace_gep)
IGNORED_IN_EACH_WIDTH(load)
IGNORED_IN_EACH_WIDTH(store)
__attribute__((weak)) _Thread_local uintptr_t __sancov_lowest_stack;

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

typedef void (*register_function)(struct kraken_image *image);

static size_t round_up(size_t size, size_t unit) { return (size + unit - 1) & -unit; }

static bool is_our_note(const ElfW(Nhdr) * note) {
  const char *name = (const char *)(note + 1);
  bool is_ours = note->n_type == KRAKEN_NOTE_REGISTER && note->n_namesz == sizeof KRAKEN_NOTE_NAME;
  for (size_t i = 0; is_ours && i < sizeof KRAKEN_NOTE_NAME; i++)
    is_ours = name[i] == KRAKEN_NOTE_NAME[i];
  return is_ours;
}

// This looks for the note that abi.h describes. The executable is visited first, so this stops
// there.
static int read_notes(struct dl_phdr_info *executable, size_t size, void *found) {
  for (int i = 0; i < executable->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &executable->dlpi_phdr[i];
    if (segment->p_type != PT_NOTE)
      continue;
    uintptr_t start = executable->dlpi_addr + segment->p_vaddr;
    size_t alignment = segment->p_align == 8 ? 8 : 4;
    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= segment->p_memsz;) {
      const ElfW(Nhdr) *note = (const ElfW(Nhdr) *)(start + at);
      at = round_up(at + sizeof *note + note->n_namesz, alignment);
      if (at + sizeof(int32_t) <= segment->p_memsz && is_our_note(note))
        *(register_function *)found = (register_function)(start + at + *(int32_t *)(start + at));
      at = round_up(at + note->n_descsz, alignment);
    }
  }
  return 1;
}

// This returns null in a program that Kraken did not build.
static register_function find_register(void) {
  register_function found = __kraken_register;
  if (!found && dl_iterate_phdr)
    dl_iterate_phdr(read_notes, &found);
  return found;
}

// Threads share coverage without a lock, on purpose. The pass removes ThreadSanitizer's checks of
// it; this is for code that was built without the pass.
static void allow_races(struct kraken_section section) {
  if (AnnotateBenignRaceSized)
    AnnotateBenignRaceSized("shim.c", __LINE__, section.start,
                            (size_t)(section.end - section.start), "coverage");
}

// An object that was built with `pc-table` but no counters adds rows to the table. The engine takes
// the number of rows for the number of counters, and would overwrite whatever follows them.
static const struct kraken_pc *end_of_counted_pcs(void) {
  size_t counters = (size_t)(counters_end - counters_start) - KRAKEN_PAGE;
  return (size_t)(pcs_end - pcs_start) > counters ? pcs_start + counters : pcs_end;
}

__attribute__((constructor(101))) static void register_image(void) {
  image = (struct kraken_image){
      .abi = KRAKEN_ABI,
      .gate = &__kraken_gate,
      .counters = {counters_start, counters_end, counters_padding},
      .regions = {regions_start, regions_end, regions_padding},
      .pcs = pcs_start,
      .pcs_end = end_of_counted_pcs(),
      .region_pcs = region_pcs_start,
      .region_pcs_end = region_pcs_end,
      .tokens = tokens_start,
      .tokens_end = tokens_end,
  };
  allow_races(image.counters);
  allow_races(image.regions);
  register_function add = find_register();
  if (add)
    add(&image);
}

// Clang calls these, but the section bounds above already say everything.
void __sanitizer_cov_8bit_counters_init(const void *start, const void *end) {}
void __sanitizer_cov_pcs_init(const void *start, const void *end) {}

// The callbacks test __kraken_gate again, for code that was built without the pass.
// kraken_server/coverage/sites.py works out the same numbers, and finds `image` by its name.
#define SITE() ((uint32_t)((uintptr_t)__builtin_return_address(0) - (uintptr_t)(&image)))

// These report a comparison of two integers during a traced run.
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

// The pass calls this for a `<`, `<=`, `>` or `>=`, in place of those.
void __kraken_trace_order(uint64_t a, uint64_t b, uint32_t shape) {
  if (__kraken_gate)
    image.hooks->compare(image.hooks->context, SITE(), a, b, shape);
}

// Clang calls this for each `switch`, and it reports the cases during a traced run.
void __sanitizer_cov_trace_switch(uint64_t value, const uint64_t *cases) {
  if (__kraken_gate)
    image.hooks->compare_cases(image.hooks->context, SITE(), value, cases);
}

// The pass calls this beside memcmp() and the like, and it reports the buffers during a traced run.
void __kraken_trace_bytes(const uint8_t *a, size_t a_limit, const uint8_t *b, size_t b_limit,
                          uint32_t kind) {
  if (__kraken_gate)
    image.hooks->compare_bytes(image.hooks->context, SITE(), a, a_limit, b, b_limit, kind);
}

#pragma GCC visibility pop
