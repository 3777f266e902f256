// This is a libFuzzer harness with three planted bugs, each behind another kind of comparison.
// Defining FIXED removes the first, and NEW_BUG adds a fourth.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static volatile int sink;

static __attribute__((noinline)) void read_name(const uint8_t *data, size_t size) {
#ifndef FIXED
  if (size >= 10 && memcmp(data, "name=admin", 10) == 0)
    abort();
#endif
}

static __attribute__((noinline)) void read_number(const uint8_t *data, size_t size) {
  uint64_t number = 0;
  memcpy(&number, data, size < sizeof number ? size : sizeof number);
  if (number == 0x1badc0de5eedf00d)
    *(volatile int *)(uintptr_t)sink = 1;
}

static __attribute__((noinline)) void read_word(const uint8_t *data, size_t size) {
  char word[16] = {0};
  memcpy(word, data, size < sizeof word ? size : sizeof word - 1);
  if (strcmp(word, "overflow") == 0) {
#if __has_feature(address_sanitizer)
    sink = data[size];
#else
    __builtin_trap();
#endif
  }
}

static __attribute__((noinline)) void read_flag(const uint8_t *data, size_t size) {
#ifdef NEW_BUG
  if (size >= 4 && memcmp(data, "flag", 4) == 0)
    abort();
#endif
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  read_name(data, size);
  read_number(data, size);
  read_word(data, size);
  read_flag(data, size);
  return 0;
}
