/* Records which planted faults were triggered, in the file that $BOUNDARY_MARKERS names.
 *
 * This file is compiled once, by a compiler that adds no instrumentation, so no fuzzer sees it.
 * The file has a byte for each fault. Its mapping is shared, so a mark outlives a crash, a fork
 * and a rewind.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_FAULTS = 4096 }; /* markers.py has the same number. */

static unsigned char unrecorded[MOST_FAULTS];
static unsigned char *marks = unrecorded;

/* This runs before any forkserver starts, so that a run makes no system call for it. */
__attribute__((constructor(0))) static void map_marks(void) {
  const char *path = getenv("BOUNDARY_MARKERS");
  if (!path)
    return;
  int file = open(path, O_RDWR);
  marks = mmap(NULL, MOST_FAULTS, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (marks == MAP_FAILED) {
    perror(path);
    abort(); /* Otherwise the fuzzer would seem to have triggered nothing. */
  }
  close(file);
}

/* `distance` is zero when the check's operands are exactly on the boundary. Every call writes to
 * one byte, and none branches: a miss goes to the last byte, which belongs to no fault. */
void boundary_marker(unsigned long fault, unsigned long distance) {
  unsigned long miss = -(unsigned long)(distance != 0);
  marks[(fault | miss) % MOST_FAULTS] = 1;
}
