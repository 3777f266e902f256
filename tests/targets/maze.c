// Has many paths and no bug: a state machine over the input's bytes.
#include "harness.h"

#define ROOM(n)                                                                                    \
  static NOINLINE unsigned room##n(uint8_t byte) {                                                 \
    if (byte == 'a' + (n) && step())                                                               \
      return (n) + 1;                                                                              \
    if (byte < '0' && step())                                                                      \
      return (n) / 2;                                                                              \
    return (n);                                                                                    \
  }
#define ROOMS(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11)
#define NAME(n) room##n,

ROOMS(ROOM)
static unsigned (*const rooms[])(uint8_t) = {ROOMS(NAME) room0};

HARNESS {
#ifdef DOZES // A campaign with no limit then leaves the cores to other tests.
  usleep(1000);
#endif
  unsigned room = 0;
  for (size_t i = 0; i < size; i++)
    room = rooms[room](data[i]);
  return 0;
}
