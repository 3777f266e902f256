#include "harness.h"

HARNESS { return sink = size == 3 ? data[3] : 0, 0; }
