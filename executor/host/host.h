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
  uint64_t tolerated_bytes, largest_file_bytes;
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
  bool is_alone;                  // the program is to run once, with no forkserver
  bool is_traced;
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
  uint64_t cpu_ticks;
  uint32_t caught_signals; // a bit for each, starting with signal 1
};

bool process_read(pid_t pid, struct process *process);
bool thread_read(pid_t thread, struct process *process); // with that thread's own time
bool process_is_descendant_of(pid_t pid, pid_t ancestor);
bool process_is_descendant(pid_t pid); // of the host
uint64_t process_own_bytes(pid_t pid); // resident, and not shared with files or the fuzzer
void kill_descendants(void);

// Reads the start of /proc/PID/task/PID/NAME, where PID may be any thread's id.
enum { LINE_BYTES = 512 };
bool thread_read_line(pid_t thread, const char *name, char line[LINE_BYTES]);

// ---- threads.c: the threads of a run, in its process and in those that it has started ----

struct thread {
  pid_t id, process;
};

struct threads {
  uint32_t count;
  struct thread items[256];
};

void threads_list(struct threads *threads, pid_t process);

// Returns the process of a thread that is running or waiting for a processor, or 0 if all of the
// run's threads sleep.
pid_t threads_find_runnable(pid_t process);

// Returns the thread that keeps this listed process from finishing. Its stack shows the cause.
struct thread threads_find_stuck(const struct threads *threads, pid_t process);

// ---- trace.c: what the sandbox refuses, and whether the input is read ----

// Looks at a traced thread that has stopped with this wait status, and lets it go on.
void trace_step(struct kraken_trace *trace, const struct scratch *scratch, pid_t thread,
                int status);

// ---- watchdog.c: time and memory limits ----

struct watchdog {
  struct kraken_watch *watch;
  uint64_t memory_limit;
  struct kraken_request limits;
  uint64_t clock;      // the engine's, at the last check
  uint64_t checked_ns; // when that was
  uint64_t cpu_ns;     // of the running process by then, or 0 if not yet known
  pid_t running;       // which process of the run that was
  uint64_t spent_ns;   // since the engine's clock last moved
  uint64_t setup_ns;   // that a child has spent on a late set-up
  uint64_t listed_ns;  // when the run's threads were last listed
  struct threads threads;
  struct thread stuck;                       // the one that gets the signals
  pid_t signalled;                           // the process that was told to end,
  uint32_t signals;                          // how often,
  uint64_t signalled_ns, signalled_spent_ns; // and when it last was
};

uint64_t clock_ns(clockid_t clock);
void watchdog_start(struct watchdog *watchdog, struct kraken_request limits);

// Returns how many milliseconds may pass until the next check, or -1 if the forkserver is stuck.
int watchdog_check(struct watchdog *watchdog);
