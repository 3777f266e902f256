// Does nothing, so that a run costs only what the fuzzer adds.
#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) { return 0; }
