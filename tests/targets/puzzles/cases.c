// A switch on a wide value.
#include "puzzle.h"

HARNESS {
  switch (size >= 8 ? read_field(data, 8, true) : 0) {
  case 0x1111aaaa2222bbbb:
    sink = 1;
    break;
  case 0x3333cccc4444dddd:
    sink += 2;
    break;
  case 0x5555eeee6666ffff:
    abort();
  default:
    break;
  }
  return 0;
}
