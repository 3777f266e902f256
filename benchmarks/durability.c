// Has 32 bugs. While the file `armed` exists, the first unusual input in each 0.2 s becomes the key
// to the next of them, and the time of that hit is logged. Nothing else hits a bug, so one that is
// lost is not found again. Replays are slow, which keeps a queue in front of triage.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static volatile int sink;

#define BUG(n)                                                                                     \
  __attribute__((noinline)) static void bug_##n(void) { sink = 1##n, abort(); }
#define NAME(n) bug_##n,
#define EIGHT(each, n)                                                                             \
  each(n##0) each(n##1) each(n##2) each(n##3) each(n##4) each(n##5) each(n##6) each(n##7)
#define ALL(each) EIGHT(each, 0) EIGHT(each, 1) EIGHT(each, 2) EIGHT(each, 3)

ALL(BUG)
static void (*const bugs[])(void) = {ALL(NAME)};

struct hit {
  uint64_t key;
  double time;
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  struct hit hits[32], hit = {.key = 1};
  sink = BUILD;
  for (size_t i = 0; i < size; i++)
    hit.key = (hit.key ^ data[i]) * 0x100000001b3;
  FILE *log = fopen("hits", "a+");
  size_t count = fread(hits, sizeof *hits, 32, log);
  for (size_t i = 0; i < count; i++)
    if (hits[i].key == hit.key)
      fclose(log), usleep(100000), bugs[i]();
  struct timespec now;
  syscall(SYS_clock_gettime, CLOCK_REALTIME, &now); // the C library's clock is pinned
  hit.time = (double)now.tv_sec + (double)now.tv_nsec / 1e9;
  int is_due = count < 32 && (!count || hit.time > hits[count - 1].time + 0.2);
  if (size >= 24 && is_due && access("armed", F_OK) == 0)
    fwrite(&hit, sizeof hit, 1, log), fclose(log), bugs[count]();
  fclose(log);
  return 0;
}
