// The sanitizer runtime that the target may be linked with.
#pragma once

#include "engine/bytes.h"
#include "protocol.h"
#include "runtime/abi.h"

#include <sys/types.h>

// Finds out which there are, and says so in `setup`. The engine may then call libc.
void sanitizers_attach(struct kraken_setup *setup);

pid_t sanitizers_fork(void);

// Call it before the target's own code takes over for good.
void sanitizers_enter_target(void);

// Calls the harness, and aborts with a report if it leaked and leaks are wanted.
int sanitizers_run_harness(const struct kraken_harness *harness, struct bytes input);
