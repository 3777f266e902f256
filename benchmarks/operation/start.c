// This harness notes when it first runs a mutated input. It keeps none of those, so that its corpus
// stays as it was given. `default_seeds.h` lists the inputs that Kraken starts from without seeds.
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#if __has_include("default_seeds.h")
#include "default_seeds.h"
#else
static const struct {
  size_t size;
  const char *data;
} default_seeds[] = {{0, ""}};
#endif

enum { SEED_BYTES = 256, SHARED_FUNCTIONS = 500 };

// The benchmark links in functions that add themselves to this table.
void (*parts[1 << 16])(const unsigned char *);
int count;

// A seed has its number in each of its 32-bit words.
__attribute__((no_sanitize("coverage"))) static bool is_seed(const uint8_t *data, size_t size) {
  return size == SEED_BYTES && data[3] == '!' && !memcmp(data, data + 4, size - 4);
}

__attribute__((no_sanitize("coverage"))) static bool is_default(const uint8_t *data, size_t size) {
  for (size_t i = 0; i < sizeof default_seeds / sizeof *default_seeds; i++)
    if (size == default_seeds[i].size && !memcmp(data, default_seeds[i].data, size))
      return true;
  return false;
}

static void note_time(void) {
  static bool is_noted;
  if (is_noted)
    return;
  is_noted = true;
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  int file = open(getenv("NOTE"), O_WRONLY | O_CREAT | O_EXCL, 0600);
  if (file >= 0) {
    dprintf(file, "%ld.%09ld\n", now.tv_sec, now.tv_nsec);
    close(file);
  }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (is_seed(data, size) && count) {
    for (int i = 0; i < SHARED_FUNCTIONS; i++)
      parts[i](data);
    parts[(SHARED_FUNCTIONS + (data[0] | data[1] << 8)) % count](data);
  } else if (!is_default(data, size)) {
    note_time();
    return -1;
  }
  return 0;
}
