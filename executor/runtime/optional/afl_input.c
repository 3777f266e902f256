// These are __AFL_FUZZ_TESTCASE_BUF and _LEN. Asking for the length fills the buffer.
#include "runtime/abi.h"

#include <string.h>
#include <unistd.h>

static unsigned char buffer[1 << 20];

// This returns the buffer that holds the input.
unsigned char *__kraken_afl_buffer(void) { return buffer; }

// This copies the current input into the buffer, and returns its length.
unsigned __kraken_afl_length(void) {
  static size_t size;
  if (__kraken_hooks) {
    const uint8_t *data = __kraken_hooks->input(__kraken_hooks->context, &size);
    memcpy(buffer, data, size = size < sizeof buffer ? size : sizeof buffer);
  } else {
    for (ssize_t part; (part = read(STDIN_FILENO, buffer + size, sizeof buffer - size)) > 0;)
      size += (size_t)part;
  }
  return (unsigned)size;
}
