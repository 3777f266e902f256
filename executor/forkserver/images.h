// The instrumented executable and libraries of this process, and their places in the shared maps.
#pragma once

#include "engine/engine.h"
#include "runtime/abi.h"

// Part of a section that could not be mapped, and is copied after each run instead.
struct copied {
  uint8_t *from, *to;
  size_t size;
};

struct images {
  bool gates_open;
  uint32_t count, copied_count;
  struct kraken_image *items[KRAKEN_MAX_MODULES];
  struct copied copied[KRAKEN_MAX_MODULES * 4];
};

void images_add(struct images *images, struct engine *engine, struct kraken_image *image);

// Whether a function that starts at this address was instrumented.
bool images_have_function(const struct images *images, uintptr_t start);

// The start of the last instrumented function that lies at or before the address, or 0.
uintptr_t images_function_before(const struct images *images, uintptr_t address);

// The edges of a function, and the counters that the target writes for them.
struct function {
  const struct kraken_pc *pcs;
  uint8_t *counters;
  uint32_t edge_count;
};

struct function images_function(const struct images *images, uintptr_t start);

void images_copy_counters(struct images *images);

// Called at the end of a run, however it ends.
static inline void images_flush(struct images *images) {
  if (images->copied_count)
    images_copy_counters(images);
}

static inline void images_set_gates(struct images *images, bool open) {
  if (images->gates_open == open)
    return;
  images->gates_open = open;
  for (uint32_t i = 0; i < images->count; i++)
    *images->items[i]->gate = open;
}
