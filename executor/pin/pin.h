// The host preloads this library into targets, so that each run sees the same time and the same
// random bytes. Hash seeds and timestamps would otherwise make coverage unstable and bugs flaky.
#pragma once

#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))

// This returns the next library's function of this name.
void *pin_next(const char *name);
#define NEXT(name) ((__typeof__(&(name)))pin_next(#name))

// This resets the clocks and the random bytes, for a run in a process that has made others.
EXPORT void kraken_pin_reset(void);
#define PIN_RESET_NAME "kraken_pin_reset"

// This moves the clocks forward. Real time counts for them again only from their next reading.
EXPORT void kraken_pin_skip(int64_t ns);
#define PIN_SKIP_NAME "kraken_pin_skip"

// This sets the calendar clock back to its start.
void pin_reset_clocks(void);
