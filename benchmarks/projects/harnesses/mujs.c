#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "mujs.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  char *text = strndup((const char *)data, size);
  js_State *state = js_newstate(NULL, NULL, 0);
  js_ploadstring(state, "input", text);
  js_freestate(state);
  free(text);
  return 0;
}
