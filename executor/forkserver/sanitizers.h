// The sanitizer runtime that the target may be linked with.
#pragma once

#include "engine/bytes.h"
#include "protocol.h"
#include "runtime/abi.h"

#include <sys/types.h>

// Says in `setup` which there are.
void sanitizers_detect(struct kraken_setup *setup);

// Does that too. The engine may then call libc.
void sanitizers_attach(struct kraken_setup *setup);

pid_t sanitizers_fork(void);

// These go around the target's own code.
void sanitizers_enter_target(void);
void sanitizers_leave_target(void);

// Calls the harness, and aborts with a report if it leaked and leaks are wanted.
int sanitizers_run_harness(const struct kraken_harness *harness, struct bytes input,
                           struct kraken_watch *watch);
