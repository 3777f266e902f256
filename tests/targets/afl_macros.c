// Persistent and deferred, in AFL++'s way. With FROM_STDIN, it does not use the shared buffer.
#include "ladder.h"

#ifndef FROM_STDIN
__AFL_FUZZ_INIT()
#endif

int main(void) {
#ifdef FROM_STDIN
  uint8_t data[16];
  while (__AFL_LOOP(1000))
    climb(data, (size_t)read(STDIN_FILENO, data, sizeof data));
#else
  __AFL_INIT();
  const uint8_t *data = __AFL_FUZZ_TESTCASE_BUF;
  while (__AFL_LOOP(1000))
    climb(data, __AFL_FUZZ_TESTCASE_LEN);
#endif
  return 0;
}
