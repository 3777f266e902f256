// This file runs a libFuzzer-style harness: for the fuzzer if there is one, and else on the files
// named.
#include "runtime/abi.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

__attribute__((weak)) int LLVMFuzzerInitialize(int *argc, char ***argv);
__attribute__((weak)) __typeof__(*(struct kraken_harness){0}.mutate) LLVMFuzzerCustomMutator;
__attribute__((weak)) __typeof__(*(struct kraken_harness){0}.cross_over) LLVMFuzzerCustomCrossOver;

__attribute__((weak)) const char __kraken_defers = 1;

static int (*test)(const uint8_t *data, size_t size);
static int *argument_count;
static char ***arguments;

static void initialise(void) { LLVMFuzzerInitialize(argument_count, arguments); }

// The harness gets a heap copy of exactly the input's size, so that a sanitizer sees over-reads.
static int run(const uint8_t *data, size_t size) {
  uint8_t *copy = malloc(size);
  if (!copy)
    return test(data, size);
  memcpy(copy, data, size);
  int result = test(copy, size);
  free(copy);
  return result;
}

static bool replay_stream(FILE *stream) {
  uint8_t *data = NULL;
  size_t size = 0;
  for (size_t capacity = BUFSIZ; !feof(stream) && !ferror(stream); capacity *= 2) {
    uint8_t *grown = realloc(data, capacity);
    if (!grown)
      break;
    data = grown;
    size += fread(data + size, 1, capacity - size, stream);
  }
  bool whole = data && feof(stream);
  if (whole)
    run(data, size);
  free(data);
  return whole;
}

static bool replay_file(const char *path) {
  FILE *stream = fopen(path, "rb");
  bool done = stream && replay_stream(stream);
  if (!done)
    fprintf(stderr, "cannot read %s: %s\n", path, strerror(errno));
  if (stream)
    fclose(stream);
  return done;
}

static bool replay(const char *path) {
  DIR *folder = opendir(path);
  if (!folder)
    return replay_file(path);
  bool done = true;
  for (const struct dirent *entry; (entry = readdir(folder));) {
    char inner[PATH_MAX];
    snprintf(inner, sizeof inner, "%s/%s", path, entry->d_name);
    if (entry->d_type != DT_DIR)
      done &= replay_file(inner);
  }
  closedir(folder);
  return done;
}

// This is libFuzzer's entry for a harness. It serves the fuzzer, or else replays the named inputs.
int LLVMFuzzerRunDriver(int *count, char ***words, int (*callback)(const uint8_t *, size_t)) {
  test = callback, argument_count = count, arguments = words;
  const struct kraken_harness harness = {run, LLVMFuzzerInitialize ? initialise : NULL,
                                         LLVMFuzzerCustomMutator, LLVMFuzzerCustomCrossOver};
  __kraken_serve(&harness); // returns only when no fuzzer is attached
  if (LLVMFuzzerInitialize)
    initialise();

  int argc = *count;
  char **argv = *words;
  bool done = true, any = false;
  for (int i = 1; i < argc; i++) {
    if (argv[i][0] == '-' && argv[i][1])
      continue; // a flag for the harness, or for libFuzzer
    any = true;
    done &= strcmp(argv[i], "-") == 0 ? replay_stream(stdin) : replay(argv[i]);
  }
  if (!any)
    fprintf(stderr,
            "This is a fuzzing harness.\n"
            "  To fuzz it:       kraken fuzz -o DIR -- %s\n"
            "  To replay inputs: %s FILE|FOLDER|- ...\n",
            argv[0], argv[0]);
  return done ? EXIT_SUCCESS : EXIT_FAILURE;
}
