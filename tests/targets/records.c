// A parser of records, which the tests of the gate edit as pull requests would.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define LONGEST_NAME 8

static volatile int sink;
static const int weights[] = {1, 2, 3, 4};

int load_file(const uint8_t *path) {
  sink = path[0];
  return 0;
}

static __attribute__((noinline)) void read_name(const uint8_t *name, size_t size) {
  if (size > LONGEST_NAME)
    return;
  for (size_t i = 0; i < size; i++)
    sink += name[i] * weights[i % 4];
}

static __attribute__((noinline)) void read_number(const uint8_t *digits, size_t size) {
  unsigned value = 0;
  for (size_t i = 0; i < size && digits[i] >= '0' && digits[i] <= '9'; i++)
    value = value * 10 + digits[i] - '0';
  sink = (int)value;
}

static __attribute__((noinline)) void read_flags(const uint8_t *flags, size_t size) {
  if (size > 0 && flags[0] == 'r')
    sink += 1;
  if (size > 1 && flags[1] == 'w')
    sink -= 2;
  if (size > 2 && flags[2] == 'x')
    sink ^= 4;
}

static __attribute__((noinline)) void parse(const uint8_t *data, size_t size) {
  sink = 0;
  if (data[0] == 'n')
    read_name(data + 1, size - 1);
  if (data[0] == '#')
    read_number(data + 1, size - 1);
  if (data[0] == 'f')
    read_flags(data + 1, size - 1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size)
    parse(data, size);
  return 0;
}
