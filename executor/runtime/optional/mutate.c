// This gives a harness's own mutator the engine's mutations to build on.
#include "runtime/abi.h"

__attribute__((weak)) void __msan_unpoison(const volatile void *data, size_t size);

// This mutates the data in place, and returns its new size. Without a fuzzer it changes nothing.
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity) {
  if (__kraken_hooks)
    size = __kraken_hooks->mutate(__kraken_hooks->context, data, size, capacity);
  if (__msan_unpoison)
    __msan_unpoison(data, size);
  return size;
}
