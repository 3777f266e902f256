// Fails in one way for each input of the form "!!!!" and a letter, and prints that letter.
#include "harness.h"

#include <signal.h>

#define FAULT static NOINLINE __attribute__((optnone)) void

FAULT die(void) { abort(); }
FAULT first_check(void) { die(); }
FAULT second_check(void) { die(); }
FAULT other_caller(void) { first_check(); }
FAULT write_null(void) { *(volatile int *)(uintptr_t)(sink & 0) = 1; }
FAULT divide(void) { sink /= sink & 0; }
FAULT ping(void);
FAULT pong(void) { step() ? ping() : (void)0; }
FAULT ping(void) { step() ? pong() : (void)0; }

FAULT spin(void) {
  for (;;)
    sink++;
}

FAULT hoard(void) {
  for (;;)
    sink = *(uint8_t *)memset(malloc(1 << 20), 1, 1 << 20);
}

FAULT overflow(void) {
  char *block = malloc(4);
  block[4 + (sink & 0)] = 1;
  free(block);
}

FAULT shout(void) {
  fputs("\xff\x1b[31m<b>", stderr);
  for (int i = 0; i < 100000; i++)
    fputs("0123456789", stderr);
  fputs("\xff\x1b[31m<b>last words\n", stderr);
  abort();
}

FAULT leave(void) { exit(23); }

FAULT orphan(void) {
  if (fork() == 0 && setsid() > 0)
    pause();
}

FAULT kill_parent(void) { kill(getppid(), SIGKILL); }

static void (*const faults[256])(void) = {
    ['a'] = first_check, ['b'] = second_check, ['c'] = other_caller, ['n'] = write_null,
    ['d'] = divide,      ['r'] = ping,         ['R'] = pong,         ['t'] = spin,
    ['m'] = hoard,       ['o'] = overflow,     ['s'] = shout,        ['x'] = leave,
    ['f'] = orphan,      ['k'] = kill_parent,
};

// The hash keeps the search from stumbling on these inputs.
HARNESS {
  uint32_t hash = 0;
  for (size_t i = 0; size == 5 && i < 4; i++)
    hash = hash * 1000003 + data[i];
  if (hash == ((33U * 1000003 + 33) * 1000003 + 33) * 1000003 + 33 && faults[data[4]]) {
    fprintf(stderr, "fault %c\n", data[4]);
    faults[data[4]]();
  }
  return 0;
}
