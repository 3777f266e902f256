// On some inputs, writes garbage over the memory that it shares with the fuzzer.
#include "harness.h"

#include "protocol.h"

#include <stddef.h>

#define PART(field, most)                                                                          \
  { offsetof(struct kraken_channel, field), most }

static const struct {
  size_t start, size;
} parts[] = {
    PART(seen, 4096),    PART(magic, 160),  PART(stats, 56),          PART(module_count, 128),
    PART(jobs, 200),     PART(faults, 700), PART(fault_counts, 4096), PART(output, 16),
    PART(path_ends, 64), PART(finds, 200),  PART(finds, 32),
};

static uint8_t *find_mapping(const char *name) {
  FILE *maps = fopen("/proc/self/maps", "r");
  char line[512];
  uint8_t *start = NULL;
  while (!start && fgets(line, sizeof line, maps))
    if (strstr(line, name) && strstr(line, " rw-s "))
      start = (uint8_t *)strtoull(line, NULL, 16);
  fclose(maps);
  return start;
}

HARNESS {
  static uint8_t *channel;
  channel = channel ? channel : find_mapping("kraken-channel");
  uint64_t hash = 14695981039346656037U;
  for (size_t i = 0; i < size; i++) {
    hash = (hash ^ data[i]) * 1099511628211U;
    if (data[i] == 'a' + i % 26)
      step();
  }
  if (size > 4 && (hash >> 40) % 2000 == 0) {
    size_t pick = (hash >> 8) % (sizeof parts / sizeof *parts);
    for (int i = 0; i < 4; i++, hash *= 1099511628211U)
      channel[parts[pick].start + (hash >> 20) % parts[pick].size] = (uint8_t)(hash >> 56);
  }
  return 0;
}
