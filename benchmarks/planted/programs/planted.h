// Each bug is a check that is left out. -DONLY=n leaves out only the check of bug n.
#pragma once

#include <assert.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef ONLY
#define ONLY 0
#endif
#define FIXED(number) (ONLY != 0 && ONLY != (number))

static volatile long sink;

// Keeps the optimiser from dropping an object that nothing reads.
static inline void use(const void *object) { __asm__ volatile("" : : "r"(object) : "memory"); }
