// kraken-host starts a target, watches it from outside its address space, and cleans up after it.
#pragma once

#include "host/confinement.h"
#include "protocol.h"

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>
#include <time.h>

#define NS_PER_MS UINT64_C(1000000)

// ---- scratch.c: the folder that the target runs in ----

struct scratch {
  char path[KRAKEN_PATH_BYTES - 64];
  char input[KRAKEN_PATH_BYTES];
  int lock;
  uint64_t ready_ns; // files from before this are the target's set-up, and are kept
  uint64_t looked_ns, next_look_ns, clock;
  bool is_littered;
};

bool scratch_create(struct scratch *scratch, const char *prefix, const char *extension);
void scratch_remove(const struct scratch *scratch);

// Removes the files that runs have left, once there are many. `clock` is the engine's.
void scratch_tend(struct scratch *scratch, uint64_t clock);

// ---- guardian.c ----

// The host is two processes, and each cleans up if the other is killed. Returns in the younger.
bool guardian_split(const struct scratch *scratch);

// ---- launch.c ----

struct target {
  pid_t forkserver;
  int control; // a socket: a byte out starts a batch, and a byte back ends it
  int output;  // the target's stderr
};

struct order {
  char **command;
  const char *engine, *pin;
  const char *folder, *extension; // to run in, and of the input file; either may be null
  bool is_afl;                    // the command is kraken-afl's
  int channel, arena;
  const uint8_t *input; // for a program that has no forkserver to write its input
  size_t input_size;
  const struct confinement *confinement;
};

// Failures after the fork are reported on the target's stderr.
bool launch(struct target *target, const struct scratch *scratch, struct order order);

// ---- processes.c: what /proc knows ----

struct process {
  char state;
  pid_t parent;
};

bool process_read(pid_t pid, struct process *process);
bool process_is_descendant(pid_t pid);
uint64_t process_own_bytes(pid_t pid); // resident, and not shared with files or the fuzzer
void kill_descendants(void);

// ---- watchdog.c: time and memory limits ----

struct watchdog {
  struct kraken_watch *watch;
  uint64_t memory_limit;
  struct kraken_request limits;
  uint64_t clock;      // the engine's, at the last check
  uint64_t checked_ns; // when that was
  uint64_t cpu_ns;     // of the running process by then, or 0 if not yet known
  uint64_t spent_ns;   // since the engine's clock last moved
  uint64_t setup_ns;   // that a child has spent on a late set-up
  pid_t signalled;     // the process that was told to end,
  uint32_t signals;    // how often,
  uint64_t signalled_ns, signalled_spent_ns; // and when it last was
};

uint64_t clock_ns(clockid_t clock);
void watchdog_start(struct watchdog *watchdog, struct kraken_request limits);

// Returns how many milliseconds may pass until the next check, or -1 if the forkserver is stuck.
int watchdog_check(struct watchdog *watchdog);
