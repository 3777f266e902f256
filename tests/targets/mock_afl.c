// A forkserver whose handshake is its arguments: a word to send, `?` and one to expect, or text.
// $EDGE is the byte of the map that it sets for an input that is not empty; "token" crashes it.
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

static void run(uint8_t *map, const uint32_t *shared) {
  char data[64] = {0};
  size_t size = shared ? shared[0] : (size_t)read(STDIN_FILENO, data, sizeof data - 1);
  if (shared)
    memcpy(data, shared + 1, size < sizeof data ? size : sizeof data - 1);
  map[size ? strtol(getenv("EDGE"), NULL, 0) : 1] = 1;
  if (strstr(data, "token"))
    abort();
}

static void *attach(const char *name) {
  return shmat((int)strtol(getenv(name), NULL, 10), NULL, 0);
}

int main(int count, char **words) {
  uint8_t *map = attach("__AFL_SHM_ID");
  const uint32_t *shared = getenv("SHARED") ? attach("__AFL_SHM_FUZZ_ID") : NULL;
  for (int i = 1; i < count; i++) {
    uint32_t word = (uint32_t)strtoul(words[i] + (*words[i] == '?'), NULL, 0);
    if (*words[i] == '?' && hear() != word)
      return 4;
    if (*words[i] != '?')
      *words[i] == '0' ? say(&word, sizeof word) : say(words[i], strlen(words[i]));
  }
  for (int status = 0;; say(&status, sizeof status)) {
    hear();
    pid_t child = fork();
    if (!child)
      run(map, shared), _exit(0);
    say(&child, sizeof child);
    waitpid(child, &status, 0);
  }
}
