/* A harness with checks of each kind, for the tests of the tool that plants boundary faults. */
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static int table[256];

static int rejects(int length) {
  if (length > 40 || length < 10)
    return -1;
  return length;
}

static int guards(int index) {
  if (index++ < 100)
    table[index] = 1;
  return index;
}

static int protects(int used) {
  if (__builtin_expect(!(used < 200), 0))
    used = 1;
  table[used] = 2;
  return used;
}

static int has_no_site(int status) {
  int sum = 0;
  for (int i = 0; i < status; i++) {
    if (i >= 7)
      break;
    sum += i;
  }
  if (status < 0)
    return -1;
  if (status > 9)
    return status;
  return sum;
}

int is_never_called(int length) {
  if (length > 3)
    abort();
  return length;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (!size)
    return 0;
  printf("%d %d", rejects(*data), guards(*data));
  printf(" %d %d\n", protects(*data), has_no_site(*data));
  return 0;
}
