// Never reads stdin, so it needs @@.
#include "ladder.h"

int main(int argc, char **argv) {
  uint8_t data[16];
  FILE *file = argc > 1 ? fopen(argv[1], "rb") : NULL;
  if (file)
    climb(data, fread(data, 1, sizeof data, file));
  return 0;
}
