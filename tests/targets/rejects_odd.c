#include "harness.h"

HARNESS {
  for (size_t i = 0; i < size; i++)
    if (data[i] > 'a')
      step();
  return size % 2 ? -1 : 0;
}
