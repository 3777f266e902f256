#include "shallow.h"

int main(void) {
  uint8_t data[64];
  parse(data, fread(data, 1, sizeof data, stdin));
  return 0;
}
