/* Parse a NUL-terminated JSON text and print it again. */
#include <cJSON.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  char *text = malloc(size + 1);
  if (!text)
    return 0;
  memcpy(text, data, size);
  text[size] = 0;
  cJSON *j = cJSON_Parse(text);
  if (j)
    free(cJSON_Print(j));
  cJSON_Delete(j);
  free(text);
  return 0;
}
