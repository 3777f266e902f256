// The engine's memory routines agree with libc's.
#include "engine/bytes.h"
#include "check.h"

enum { SPAN = 200 };

static void check_move(size_t to, size_t from, size_t size) {
  uint8_t ours[SPAN], theirs[SPAN];
  for (size_t i = 0; i < SPAN; i++)
    ours[i] = theirs[i] = (uint8_t)i;
  bytes_move(ours + to, ours + from, size);
  memmove(theirs + to, theirs + from, size);
  CHECK(memcmp(ours, theirs, SPAN) == 0);
  bytes_fill(ours + to, 7, size);
  memset(theirs + to, 7, size);
  CHECK(memcmp(ours, theirs, SPAN) == 0);
}

int main(void) {
  for (size_t size = 0; size <= SPAN / 2; size++)
    for (size_t to = 0; to <= SPAN - size; to++)
      for (size_t from = 0; from <= SPAN - size; from += 9)
        check_move(to, from, size);
  uint8_t field[3];
  store_integer(field, 0x010203, 3, true);
  CHECK(load_integer(field, 3, false) == 0x030201);
}
