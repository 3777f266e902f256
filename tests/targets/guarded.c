// Only a seed gets past its hash: to new edges, and with a "!" after it, to a bug.
#include "harness.h"

HARNESS {
  uint64_t hash = 14695981039346656037U;
  for (size_t i = 0; i < 11 && i < size; i++)
    hash = (hash ^ data[i]) * 1099511628211U;
  if (hash == 0x973571b0f8a8c691 && step() && size > 11 && step() && data[11] == '!')
    abort();
  return 0;
}
