// This is the interface between a built target and the engine that it loads.
//
// Targets outlive Kraken releases, so these structures only ever grow at their end, and
// KRAKEN_ABI goes up when they do. An engine serves every ABI up to its own.
#pragma once

#include <stddef.h>
#include <stdint.h>

#define KRAKEN_ABI 1
#define KRAKEN_ENGINE_VARIABLE "KRAKEN_ENGINE"
#define KRAKEN_PAGE 4096

// Counters and region flags end in a page of padding, so that shared memory can be mapped over
// them. Some linkers put the padding elsewhere.
struct kraken_section {
  uint8_t *start, *end, *padding;
};

// This is a row of clang's pc-table. Row i describes counter i.
struct kraken_pc {
  uintptr_t address;
  uintptr_t is_function_entry;
};

// Each executable or library registers one image, which says where its tables are.
struct kraken_image {
  uint32_t abi;
  struct kraken_image *next;
  const struct kraken_hooks *hooks;
  uint8_t *gate; // the trace flag: comparisons are reported only while it is not zero
  struct kraken_section counters, regions;
  const struct kraken_pc *pcs, *pcs_end;
  const uintptr_t *region_pcs, *region_pcs_end; // row i is the entry of region i
  const uint8_t *tokens, *tokens_end;           // records of a length byte and a token
};

// The shape of a comparison of `a` and `b` is their width in bytes, with any of these added.
enum kraken_compare_flag {
  KRAKEN_COMPARE_CONSTANT = 16,  // `a` is a constant
  KRAKEN_COMPARE_BELOW = 32,     // it is `<` or `>=`, so its outcome changes between b - 1 and b
  KRAKEN_COMPARE_ABOVE = 64,     // it is `<=` or `>`, so its outcome changes between b and b + 1
  KRAKEN_COMPARE_POINTERS = 128, // the operands are addresses
  KRAKEN_COMPARE_SHIFTED = 256,  // `b` counts from the start of a range, so 0 is a boundary too
};

// This says how a library call compares its two buffers.
enum kraken_bytes_kind {
  KRAKEN_BYTES_MEMORY,        // memcmp
  KRAKEN_BYTES_STRING,        // strcmp, strncmp, strcasecmp: stops at a NUL
  KRAKEN_BYTES_MEMORY_SEARCH, // memmem: looks for the second in the first
  KRAKEN_BYTES_STRING_SEARCH, // strstr
};

// This holds a harness's functions. One with no `run` stands for a program with an __AFL_LOOP.
struct kraken_harness {
  int (*run)(const uint8_t *data, size_t size);
  // Each of these may be null.
  void (*initialise)(void);
  size_t (*mutate)(uint8_t *data, size_t size, size_t capacity, unsigned seed);
  size_t (*cross_over)(const uint8_t *one, size_t one_size, const uint8_t *other, size_t other_size,
                       uint8_t *out, size_t capacity, unsigned seed);
};

// The engine gives the target these functions to call. A `site` identifies a comparison within its
// module, wherever that is loaded.
struct kraken_hooks {
  void *context;
  void (*add_image)(void *context, struct kraken_image *image);
  // This becomes the forkserver. Without a harness, it returns in each process that is to run
  // main().
  void (*serve)(void *context, const struct kraken_harness *harness);
  void (*sanitizer_text)(void *context, const char *text);
  void (*compare)(void *context, uint32_t site, uint64_t a, uint64_t b, uint32_t shape);
  // `cases` holds their number, their width in bits, and then their values in order.
  void (*compare_cases)(void *context, uint32_t site, uint64_t value, const uint64_t *cases);
  void (*compare_bytes)(void *context, uint32_t site, const uint8_t *a, size_t a_limit,
                        const uint8_t *b, size_t b_limit, uint32_t kind);
  size_t (*mutate)(void *context, uint8_t *data, size_t size, size_t capacity);
  // This tells an __AFL_LOOP whether there is another input. One process gets `most_runs` of them.
  int (*next_run)(void *context, uint32_t most_runs);
  const uint8_t *(*input)(void *context, size_t *size);
};

// This is the engine library's entry. It returns the hooks for a target that has this ABI.
const struct kraken_hooks *kraken_attach(uint32_t abi);

// The core provides the first to every module, and the rest to the executable's other parts.
void __kraken_register(struct kraken_image *image);
void __kraken_serve(const struct kraken_harness *harness); // only its first call does anything
extern const struct kraken_hooks *__kraken_hooks;          // null without a fuzzer

// A version script can hide __kraken_register from libraries. So the executable also has an ELF
// note of this name and type. It holds a signed 32-bit distance, from itself to that function.
#define KRAKEN_NOTE_NAME "Kraken"
#define KRAKEN_NOTE_REGISTER 1

// The executable's other parts come from an archive, when something refers to them.
// They define these marks.
extern const char __kraken_defers; // it calls __kraken_serve itself
extern const char __kraken_loops;  // it calls the hook `next_run`
