// A library that the host preloads into targets, so that each run sees the same time and the same
// random bytes. Hash seeds and timestamps would otherwise make coverage flicker and bugs flaky.
#pragma once

#define EXPORT __attribute__((visibility("default")))

// The next library's function of this name.
#define NEXT(name) ((__typeof__(&(name)))pin_next(#name))
void *pin_next(const char *name);

// Starts a run in a process that has made others.
#define PIN_RESET_NAME "kraken_pin_reset"
EXPORT void kraken_pin_reset(void);

void pin_reset_clocks(void);
