/* Compile and run JavaScript in a fresh heap, with a budget of instructions and of memory. */
#include <duktape.h>
#include <stdint.h>
#include <stdlib.h>

/* The hook is called every 4,096 instructions. Freed memory is not given back to the budget. */
enum { MOST_CHECKS = 4, MOST_BYTES = 4 << 20 };

struct budget {
  int checks;
  size_t bytes;
};

duk_bool_t is_out_of_time(void *opaque) {
  struct budget *budget = opaque;
  return ++budget->checks > MOST_CHECKS;
}

static void *reallocate(void *opaque, void *old, duk_size_t size) {
  struct budget *budget = opaque;
  if (size > MOST_BYTES - budget->bytes)
    return NULL;
  budget->bytes += size;
  return realloc(old, size);
}

static void *allocate(void *budget, duk_size_t size) { return reallocate(budget, NULL, size); }

static void release(void *budget, void *memory) {
  (void)budget;
  free(memory);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  struct budget budget = {0};
  duk_context *context = duk_create_heap(allocate, reallocate, release, &budget, NULL);
  if (!context)
    return 0;
  duk_peval_lstring(context, size ? (const char *)data : "", size);
  duk_safe_to_string(context, -1);
  duk_destroy_heap(context);
  return 0;
}
