#include "shallow.h"

HARNESS { return parse(data, size), 0; }
