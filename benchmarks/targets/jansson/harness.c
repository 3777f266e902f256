/* Parse one JSON document from memory. */
#include <jansson.h>
#include <stdint.h>
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  json_error_t error;
  json_object_seed(1);
  json_decref(json_loadb((const char *)data, size, 0, &error));
  return 0;
}
