// Files in the folder $CUES tell it when to fail, so that a test can time its failures.
#include "harness.h"

#include <signal.h>

static FILE *open_cue(const char *name) {
  char path[1024];
  snprintf(path, sizeof path, "%s/%s", getenv("CUES"), name);
  return fopen(path, "rb");
}

static bool has_cue(const char *name) {
  FILE *file = open_cue(name);
  return file && fclose(file) == 0;
}

__attribute__((constructor)) static void start(void) {
  while (has_cue("hold-start"))
    usleep(10000);
  if (has_cue("fail-start"))
    fputs("the configuration is missing\n", stderr), exit(7);
}

static uint64_t hash_of(const uint8_t *data, size_t size) {
  uint64_t hash = 1;
  for (size_t i = 0; i < size; i++)
    hash = (hash ^ data[i]) * 0x100000001b3;
  return hash;
}

// The file `known` holds one input. Fuzzing will not guess it, since only its hash is compared.
static bool is_known(const uint8_t *data, size_t size) {
  static uint8_t known[1 << 16];
  FILE *file = open_cue("known");
  if (!file)
    return false;
  size_t known_size = fread(known, 1, sizeof known, file);
  fclose(file);
  return hash_of(known, known_size) == hash_of(data, size);
}

static int count_distinct(const uint8_t *data, size_t size) {
  bool seen[256] = {0};
  int count = 0;
  for (size_t i = 0; i < size; i++)
    count += !seen[data[i]], seen[data[i]] = true;
  return count;
}

static NOINLINE void rare(void) { abort(); }

static NOINLINE void spin(void) {
  for (;;)
    sink++;
}

HARNESS {
  if (is_known(data, size) || (count_distinct(data, size) > 24 && has_cue("crash")))
    rare();
  if (size && data[0] == 'H' && has_cue("hang"))
    spin();
  if (size && data[0] == 'K' && has_cue("kill"))
    raise(SIGKILL);
  return 0;
}
