// This file works with the sanitizer runtime that the target may be linked with.
#pragma once

#include "engine/bytes.h"
#include "protocol.h"
#include "runtime/abi.h"

#include <sys/types.h>

// This notes in `setup` which sanitizers there are.
void sanitizers_detect(struct kraken_setup *setup);

// This detects the sanitizers, and prepares them so that the forkserver may call libc.
void sanitizers_attach(struct kraken_setup *setup);

// This says where AddressSanitizer's shadow is, and the segment that holds its code.
struct asan_layout {
  uintptr_t shadow_offset, code_start, code_end;
};

// This returns AddressSanitizer's layout, or zeros if the program does not have it.
struct asan_layout sanitizers_find_asan(void);

// This has AddressSanitizer map the memory that nearly every run of a program would ask for.
void sanitizers_warm_up(void);

// This forks in the quickest way that the sanitizers allow.
pid_t sanitizers_fork(void);

// This must come before each call of the target's own code.
void sanitizers_enter_target(void);

// This must come after each call of the target's own code.
void sanitizers_leave_target(void);

// This aborts with a report if there is a leak and leaks are wanted.
void sanitizers_check_leaks(struct kraken_watch *watch);

// This calls the harness, and aborts with a report if it leaked and leaks are wanted.
int sanitizers_run_harness(const struct kraken_harness *harness, struct bytes input,
                           struct kraken_watch *watch);

// A program without Kraken's runtime does not pass on what its sanitizers print. This makes them
// print to a file in memory, in each process that is forked from now on. It returns whether that
// worked.
bool sanitizers_open_report_file(void);

// This empties the report file, if there is one.
void sanitizers_clear_report_file(void);

// This copies the report file, if there is one, into crash info that has no report yet.
void sanitizers_read_report_file(struct kraken_crash_info *info);

// This returns whether a program with the sanitizers that were detected can be rewound.
bool sanitizers_allow_rewinding(const struct kraken_setup *setup);
