// What the test programs share.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define HARNESS int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
#define NOINLINE __attribute__((noinline))

static volatile int sink;

// Keeps the optimiser from merging the tests on either side of it.
static inline bool step(void) { return ++sink, true; }
