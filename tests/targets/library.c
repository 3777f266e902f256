// The ladder as a shared library.
#include "ladder.h"

void library_parse(const uint8_t *data, size_t size) { climb(data, size); }
