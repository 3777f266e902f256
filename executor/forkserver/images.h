// An image is an instrumented executable or library, as this process has loaded it.
#pragma once

#include "engine/engine.h"
#include "runtime/abi.h"

// This is a part of a section that could not be mapped, and is copied after each run instead.
struct copied {
  uint8_t *from, *to;
  size_t size;
};

// This lists the images of this process.
struct images {
  bool is_tracing;
  uint32_t count, copied_count;
  struct kraken_image *items[KRAKEN_MAX_MODULES];
  struct copied copied[KRAKEN_MAX_MODULES * 4 + 1];
};

// This gives an image its place in the shared coverage maps, and gives the engine its tokens.
void images_add(struct images *images, struct engine *engine, struct kraken_image *image);

// This adds a module of extra counters, which stand for no code, and returns them.
uint8_t *images_add_extras(struct engine *engine, uint32_t count);

// This adds a source file that an interpreter runs. Its image has only edges.
const struct kraken_module *images_add_source(struct engine *engine,
                                              const struct kraken_image *image, const char *path,
                                              const uint8_t id[KRAKEN_ID_BYTES]);

// This clears some counters, and has each run's counts moved from there into the shared map.
void images_copy_after_runs(struct images *images, uint8_t *from, uint8_t *to, size_t size);

// This returns whether a function that starts at this address was instrumented.
bool images_have_function(const struct images *images, uintptr_t start);

// This returns the start of the last instrumented function at or before the address, or 0.
uintptr_t images_function_before(const struct images *images, uintptr_t address);

// This holds the edges of a function, and the counters that the target writes for them.
struct function {
  const struct kraken_pc *pcs;
  uint8_t *counters;
  uint32_t edge_count;
};

// This returns the function that starts at this address. It has no edges if it is not instrumented.
struct function images_function(const struct images *images, uintptr_t start);

// This moves the counters that could not be mapped into the shared map.
void images_copy_counters(struct images *images);

// This must be called at the end of a run, however it ends, to complete the shared map.
static inline void images_flush(struct images *images) {
  if (images->copied_count)
    images_copy_counters(images);
}

// This tells every image whether to report its comparisons.
static inline void images_set_tracing(struct images *images, bool is_on) {
  if (images->is_tracing == is_on)
    return;
  images->is_tracing = is_on;
  for (uint32_t i = 0; i < images->count; i++)
    *images->items[i]->gate = is_on;
}
