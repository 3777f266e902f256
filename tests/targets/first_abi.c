// Compiles only while targets that were built for ABI 1 would find everything in its place.
#include "runtime/abi.h"

typedef const uint8_t *input;

#define STAYS(name, field, offset, ...)                                                            \
  _Static_assert(offsetof(struct kraken_##name, field) == (offset) &&                              \
                     _Generic(((struct kraken_##name *)0)->field, __VA_ARGS__ : 1),                \
                 #field)

STAYS(hooks, context, 0, void *);
STAYS(hooks, add_image, 8, void (*)(void *, struct kraken_image *));
STAYS(hooks, serve, 16, void (*)(void *, const struct kraken_harness *));
STAYS(hooks, sanitizer_text, 24, void (*)(void *, const char *));
STAYS(hooks, compare, 32, void (*)(void *, uint32_t, uint64_t, uint64_t, uint32_t));
STAYS(hooks, compare_cases, 40, void (*)(void *, uint32_t, uint64_t, const uint64_t *));
STAYS(hooks, compare_bytes, 48, void (*)(void *, uint32_t, input, size_t, input, size_t, uint32_t));
STAYS(hooks, mutate, 56, size_t (*)(void *, uint8_t *, size_t, size_t));
STAYS(hooks, next_run, 64, int (*)(void *, uint32_t));
STAYS(hooks, input, 72, input (*)(void *, size_t *));

STAYS(harness, run, 0, int (*)(input, size_t));
STAYS(harness, initialise, 8, void (*)(void));
STAYS(harness, mutate, 16, size_t (*)(uint8_t *, size_t, size_t, unsigned));
STAYS(harness, cross_over, 24,
      size_t (*)(input, size_t, input, size_t, uint8_t *, size_t, unsigned));

STAYS(image, abi, 0, uint32_t);
STAYS(image, next, 8, struct kraken_image *);
STAYS(image, hooks, 16, const struct kraken_hooks *);
STAYS(image, gate, 24, uint8_t *);
STAYS(image, counters.start, 32, uint8_t *);
STAYS(image, counters.end, 40, uint8_t *);
STAYS(image, counters.padding, 48, uint8_t *);
STAYS(image, regions.start, 56, uint8_t *);
STAYS(image, pcs, 80, const struct kraken_pc *);
STAYS(image, pcs_end, 88, const struct kraken_pc *);
STAYS(image, region_pcs, 96, const uintptr_t *);
STAYS(image, region_pcs_end, 104, const uintptr_t *);
STAYS(image, tokens, 112, input);
STAYS(image, tokens_end, 120, input);

_Static_assert(KRAKEN_COMPARE_CONSTANT == 16 && KRAKEN_PAGE == 4096, "constants");
_Static_assert(KRAKEN_BYTES_STRING == 1 && KRAKEN_BYTES_MEMORY_SEARCH == 2, "kinds");
_Static_assert(KRAKEN_BYTES_STRING_SEARCH == 3 && sizeof(struct kraken_pc) == 16, "kinds");
const struct kraken_hooks *(*const attach)(uint32_t) = kraken_attach;
