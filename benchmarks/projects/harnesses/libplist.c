#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "plist/plist.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  plist_t plist = NULL;
  plist_from_memory((const char *)data, (uint32_t)size, &plist, NULL);
  plist_free(plist);
  return 0;
}
