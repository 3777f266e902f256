// Leaks if its input starts with "L".
#include "harness.h"

static NOINLINE __attribute__((optnone)) void *xmalloc(size_t size) { return malloc(size); }
static NOINLINE __attribute__((optnone)) void lose(void) { sink = xmalloc(40) != NULL; }

int main(void) {
  for (int i = getchar() == 'L' ? 0 : 9; i < 9; i++)
    lose();
  return 0;
}
