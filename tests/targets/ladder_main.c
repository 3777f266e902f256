// The ladder as a program. It reads the file that is its last argument, or stdin.
#include "ladder.h"

int main(int argc, char **argv) {
  uint8_t data[16];
  FILE *file = argc > 1 ? fopen(argv[argc - 1], "rb") : stdin;
  if (!file)
    return 3;
  climb(data, fread(data, 1, sizeof data, file));
  return 0;
}
