// Aborts on a keyword from its table. A hash hides the comparison, so only a token can pass it.
#include "harness.h"

#ifndef SHIFT
#define SHIFT 0 // 32 makes it upper case, which is nowhere in the program
#endif

static const char *volatile keywords[] = {"serendipity"};

static NOINLINE uint64_t hash(const uint8_t *data, size_t size) {
  uint64_t sum = 0;
  for (size_t i = 0; i < size; i++)
    sum = sum * 1000003 + data[i];
  return sum;
}

HARNESS {
  uint8_t word[11];
  for (size_t i = 0; i < sizeof word; i++)
    word[i] = (uint8_t)(keywords[0][i] ^ SHIFT);
  if (size >= sizeof word && hash(data, sizeof word) == hash(word, sizeof word))
    abort();
  return 0;
}
