// A forkserver whose handshake is its arguments: a word to send, `?` and one to expect, or text.
// $EDGE is the byte of the map that it sets for an input that is not empty; "token" crashes it.
// With BEFORE_MAIN, it serves from a constructor as AFL++'s runtime does, and "chdir" calls
// chdir().
#include "harness.h"

#include <sys/shm.h>
#include <sys/wait.h>

enum { ORDERS = 198, ANSWERS = 199 };

static void say(const void *data, size_t size) {
  if (write(ANSWERS, data, size) < 0)
    exit(2);
}

static uint32_t hear(void) {
  uint32_t word = 0;
  if (read(ORDERS, &word, sizeof word) != sizeof word)
    exit(3);
  return word;
}

static uint8_t *map;
static const uint32_t *shared;

static void run(void) {
  char data[64] = {0};
  size_t size = shared ? shared[0] : (size_t)read(STDIN_FILENO, data, sizeof data - 1);
  if (shared)
    memcpy(data, shared + 1, size < sizeof data ? size : sizeof data - 1);
  map[size ? strtol(getenv("EDGE"), NULL, 0) : 1] = 1;
  if (strstr(data, "token"))
    abort();
  if (strstr(data, "chdir"))
    sink = chdir(".");
}

static void *attach(const char *name) {
  return shmat((int)strtol(getenv(name), NULL, 10), NULL, 0);
}

// This returns in each child.
static void serve(int count, char **words) {
  map = attach("__AFL_SHM_ID");
  shared = getenv("SHARED") ? attach("__AFL_SHM_FUZZ_ID") : NULL;
  for (int i = 1; i < count; i++) {
    uint32_t word = (uint32_t)strtoul(words[i] + (*words[i] == '?'), NULL, 0);
    if (*words[i] == '?' && hear() != word)
      exit(4);
    if (*words[i] != '?')
      *words[i] == '0' ? say(&word, sizeof word) : say(words[i], strlen(words[i]));
  }
  for (int status = 0;; say(&status, sizeof status)) {
    hear();
    pid_t child = fork();
    if (!child) {
      close(ORDERS), close(ANSWERS);
      return;
    }
    say(&child, sizeof child);
    waitpid(child, &status, 0);
  }
}

#ifdef BEFORE_MAIN
__attribute__((constructor)) static void begin(int count, char **words) { serve(count, words); }
#endif

int main(int count, char **words) {
  if (!map)
    serve(count, words);
  run();
  return 0;
}
