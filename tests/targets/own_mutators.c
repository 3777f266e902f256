// Kraken's token parser, comparison trace and mutators, on whatever a target could give them.
#include "harness.h"

#include "engine/cmp_trace.h"
#include "engine/mutate.h"
#include "runtime/abi.h"

#include <sys/mman.h>

#define ROW(name, techniques) mutate_##name,
static mutator *const mutators[] = {MUTATORS(ROW)};

static struct bytes rest;
static struct tokens tokens, long_tokens;
static struct cmp_trace cmp_trace;
static struct kraken_shared_corpus *shared_corpus;

static uint64_t take_number(uint32_t width) {
  width = min_u32(width, rest.size);
  rest = (struct bytes){rest.data + width, rest.size - width};
  return load_integer(rest.data - width, width, false);
}

// In a block of its own, so that ASan sees any step outside.
static struct bytes take_block(void) {
  uint32_t size = (uint32_t)take_number(1);
  size = min_u32(size, rest.size);
  uint8_t *copy = memcpy(malloc(size), rest.data, size);
  rest = (struct bytes){rest.data + size, rest.size - size};
  return (struct bytes){copy, size};
}

static void empty(struct tokens *set) {
  for (uint32_t i = 0; i < set->count; i++) {
    struct bytes token = tokens_get(set, i);
    uint32_t slot = bytes_hash(token.data, token.size) % COUNT_OF(set->slots);
    for (; set->slots[slot]; slot = (slot + 1) % COUNT_OF(set->slots))
      set->slots[slot] = 0;
  }
  set->count = set->pool_size = set->useful_count = 0;
}

static void trace_one(void) {
  uint32_t kind = (uint32_t)take_number(1), width = 1U << (kind >> 2 & 3);
  if (kind % 4 == 0) {
    struct bytes a = take_block(), b = take_block();
    cmp_trace_buffers(&cmp_trace, kind, a.data, a.size, b.data, b.size, kind >> 2 & 3);
    free((void *)a.data), free((void *)b.data);
    return;
  }
  uint64_t a = take_number(width), b = take_number(width);
  if (kind % 4 == 1)
    cmp_trace_cases(&cmp_trace, kind, a, (uint64_t[]){2, 8ULL * width, b / 2, b});
  else
    cmp_trace_integers(&cmp_trace, kind, a, b, width | (kind & KRAKEN_COMPARE_CONSTANT));
}

HARNESS {
  if (!shared_corpus)
    shared_corpus = mmap(NULL, sizeof *shared_corpus, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  rest = (struct bytes){data, (uint32_t)size};
  struct rng rng = {take_number(2)};
  uint32_t room = (uint32_t)take_number(1), first = (uint32_t)take_number(1);
  struct bytes input = take_block(), source = take_block(), records = take_block();
  shared_corpus->entries[0] = (struct kraken_entry){
      .offset = (uintptr_t)source.data - (uintptr_t)shared_corpus, .size = source.size};
  tokens_add_records(&tokens, &long_tokens, records.data, records.size);
  cmp_trace_begin(&cmp_trace, TRACE_ALL);
  for (int i = 0; i < 8 && rest.size; i++)
    trace_one();

  struct mutation m = {.capacity = max_u32(1, input.size + room),
                       .rng = &rng,
                       .tokens = &tokens,
                       .long_tokens = &long_tokens,
                       .log = &cmp_trace.log,
                       .shared_corpus = shared_corpus,
                       .entry_count = 1};
  m.data = malloc(m.capacity);
  mutation_reset(&m, input);
  for (uint32_t i = 0; i < 3; i++) {
    mutators[i ? rng_below(&rng, COUNT_OF(mutators)) : first % COUNT_OF(mutators)](&m);
    if (m.size > m.capacity)
      abort();
  }
  free(m.data), free((void *)input.data), free((void *)source.data), free((void *)records.data);
  empty(&tokens), empty(&long_tokens);
  return 0;
}
