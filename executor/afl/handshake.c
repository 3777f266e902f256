// This file speaks both of AFL++'s forkserver handshakes, and that of the original AFL.
#include "afl/afl.h"
#include "afl/handover.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
  CLASSIC_MAP = 1 << 16,
  FIRST_WORD_MS = 30000,
  PART_MS = 5000,
};

// AFL++ uses these from version 4.20 on.
enum {
  NEW_HELLO = 0x41464c00,
  NEW_VERSION = 1,
  NEW_MAP = 1,
  NEW_INPUT = 2,
  NEW_DICTIONARY = 0x800
};
static const uint32_t new_error = 0xeffe0000;

enum {
  OLD_MAP = 0x40000000,
  OLD_DICTIONARY = 0x10000000,
  OLD_INPUT = 0x01000000,
  OLD_NOT_OPTIONS = 0x0f000000, // when all are set
  OLD_MAP_BITS = 0x00fffffe,
};
static const uint32_t old_error = 0xf800008f, old_options = 0x80000001;

#define REFUSE(format, ...)                                                                        \
  (fprintf(stderr, "\nkraken: its AFL++ forkserver " format "\n", __VA_ARGS__), exit(EXIT_FAILURE))

// The host then tells of the program's end as if it had started that itself.
static _Noreturn void end_like(pid_t program) {
  int status = 0;
  waitpid(program, &status, 0);
  if (WIFSIGNALED(status))
    raise(WTERMSIG(status));
  exit(WEXITSTATUS(status));
}

static void receive(const struct afl *afl, void *data, size_t size, int limit_ms) {
  for (size_t at = 0; at < size;) {
    if (poll(&(struct pollfd){.fd = afl->status, .events = POLLIN}, 1, limit_ms) == 0)
      REFUSE("said nothing for %d ms; AFL_FORKSRV_INIT_TMOUT sets the wait for its start",
             limit_ms);
    ssize_t part = read(afl->status, (uint8_t *)data + at, size - at);
    if (part <= 0)
      end_like(afl->forkserver);
    at += (size_t)part;
  }
}

static uint32_t receive_word(const struct afl *afl) {
  uint32_t word = 0;
  receive(afl, &word, sizeof word, PART_MS);
  return word;
}

static void send_word(const struct afl *afl, uint32_t word) {
  if (write(afl->control, &word, sizeof word) != sizeof word)
    end_like(afl->forkserver);
}

static void receive_dictionary(struct afl *afl) {
  uint32_t size = afl->dictionary_size = receive_word(afl);
  if (size > AFL_LARGEST_DICTIONARY || !(afl->dictionary = malloc(size + 1)))
    REFUSE("announced a dictionary of %u bytes", size);
  receive(afl, afl->dictionary, size, PART_MS);
}

static void shake_hands_new(struct afl *afl, uint32_t hello) {
  if (hello != NEW_HELLO + NEW_VERSION)
    REFUSE("speaks version %u of the protocol, and Kraken only version 1", hello - NEW_HELLO);
  send_word(afl, ~hello);
  uint32_t options = receive_word(afl), unknown = options & ~(NEW_MAP | NEW_INPUT | NEW_DICTIONARY);
  if (unknown)
    REFUSE("needs options that Kraken does not know (%#x)", unknown);
  if (options & NEW_MAP)
    afl->map_size = receive_word(afl);
  afl->shares_input = options & NEW_INPUT;
  if (options & NEW_DICTIONARY)
    receive_dictionary(afl);
  uint32_t closing = receive_word(afl);
  if (closing != hello)
    REFUSE("ended its handshake with %#x", closing);
}

// Whatever is offered is accepted, since a refusal can count as a request for a run.
static void shake_hands_old(struct afl *afl, uint32_t options) {
  if ((options & OLD_NOT_OPTIONS) == OLD_NOT_OPTIONS)
    options &= ~OLD_NOT_OPTIONS;
  if (options & OLD_MAP)
    afl->map_size = ((options & OLD_MAP_BITS) >> 1) + 1;
  afl->shares_input = options & OLD_INPUT;
  if (options & (OLD_INPUT | OLD_DICTIONARY))
    send_word(afl, old_options | (options & (OLD_INPUT | OLD_DICTIONARY)));
  if (options & OLD_DICTIONARY)
    receive_dictionary(afl);
}

static const char *meaning_of(uint32_t error) {
  if (error == 1)
    return "its map is too large";
  return error < 32 ? "it cannot map its shared memory" : "it is an outdated CmpLog build";
}

void afl_handshake(struct afl *afl) {
  const char *limit = getenv("AFL_FORKSRV_INIT_TMOUT");
  uint32_t word = 0;
  receive(afl, &word, sizeof word, limit ? (int)strtol(limit, NULL, 10) : FIRST_WORD_MS);
  afl->map_size = CLASSIC_MAP;
  bool is_new_error = (word & new_error) == new_error;
  if (is_new_error || (word & old_error) == old_error) {
    uint32_t error = (is_new_error ? word : word >> 8) & UINT16_MAX;
    REFUSE("reports error %u: %s", error, meaning_of(error));
  }
  if (word >> 8 == NEW_HELLO >> 8)
    shake_hands_new(afl, word);
  else if ((word & old_options) == old_options)
    shake_hands_old(afl, word);
  if (!afl->map_size || afl->map_size > KRAKEN_MAX_EDGES)
    REFUSE("has a map of %u bytes, and Kraken takes up to %d", afl->map_size, KRAKEN_MAX_EDGES);
}
