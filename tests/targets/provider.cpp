#include <cstdlib>
#include <fuzzer/FuzzedDataProvider.h>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  FuzzedDataProvider provider(data, size);
  if (provider.ConsumeIntegralInRange(0, 9) == 7 && provider.ConsumeBytesAsString(2) == "ok")
    abort();
  return 0;
}
