// Bugs in OpenMP's regions and tasks. The input's first byte picks one.
#include "harness.h"

static int *volatile nowhere;

static void blur(int pick) {
#pragma omp parallel for num_threads(2)
  for (int row = 0; row < 2; row++)
    if (row == 1 && pick == 'b')
      *nowhere = 1;
}

static NOINLINE void sharpen(int pick) {
#pragma omp parallel num_threads(2)
  if (pick == 's') // both threads crash at once
    *nowhere = 2;
}

static NOINLINE void resize(int pick) {
#pragma omp parallel num_threads(2)
#pragma omp single
#pragma omp task
  if (pick == 'r')
    *nowhere = 3;
}

HARNESS {
  if (size > 3 && !memcmp(data + 1, "#!!", 3))
    blur(data[0]), sharpen(data[0]), resize(data[0]);
  return 0;
}
