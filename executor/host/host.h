// kraken-host starts a target, watches it from outside its address space, and cleans up after it.
#pragma once

#include "protocol.h"
#include "sandbox/sandbox.h"

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>
#include <time.h>

#define NS_PER_MS UINT64_C(1000000)

// ---- scratch.c: the folder that the target runs in ----

// This is the scratch folder, and what is known of the files that runs have left in it.
struct scratch {
  char path[KRAKEN_PATH_BYTES - 64];
  char input[KRAKEN_PATH_BYTES];
  int lock;
  uint64_t ready_ns; // files from before this are the target's set-up, and are kept
  uint64_t looked_ns, next_look_ns, sequence;
  uint64_t tolerated_bytes, largest_file_bytes;
  bool has_many_leftovers;
};

// This makes and locks an empty folder. `extension` is that of the input file, and may be null.
bool scratch_create(struct scratch *scratch, const char *prefix, const char *extension);

// This removes the folder and all that is in it.
void scratch_remove(const struct scratch *scratch);

// This removes the files that runs have left, once there are many. `sequence` is the watch's.
void scratch_clean(struct scratch *scratch, uint64_t sequence);

// ---- reaper.c ----

// This forks the host, so that either process can clean up if the other is killed. The parent stays
// behind as the reaper, and the call returns only in the child.
bool reaper_start(const struct scratch *scratch);

// ---- launch.c ----

// This is the host's handle on the running target.
struct target {
  pid_t forkserver;
  int control; // a socket: a byte out starts a batch, and a byte back ends it
  int output;  // the target's stderr
};

// The options say how to start the target.
struct launch_options {
  char **command;
  const char *engine, *pin;
  const char *folder, *extension; // to run in, and of the input file; either may be null
  bool is_afl;                    // the command is kraken-afl's
  bool runs_once;                 // the program is to run once, with no forkserver
  bool is_traced;
  int channel, shared_corpus;
  const uint8_t *input; // for a program that has no forkserver to write its input
  size_t input_size;
  const struct sandbox *sandbox;
};

// This starts the target. Failures after the fork are reported on the target's stderr.
bool launch(struct target *target, const struct scratch *scratch, struct launch_options options);

// ---- processes.c: what /proc knows ----

// This is the status of a process or thread.
struct process {
  char state;
  pid_t parent;
  uint64_t cpu_ticks;
  uint32_t caught_signals; // a bit for each, starting with signal 1
};

// This reads a process's status, and returns false if it is gone.
bool process_read(pid_t pid, struct process *process);

// This reads a thread's status, with that thread's own time.
bool thread_read(pid_t thread, struct process *process);

// This returns whether a process is below `ancestor` in the tree.
bool process_is_descendant_of(pid_t pid, pid_t ancestor);

// This returns whether a process is below the host in the tree.
bool process_is_descendant(pid_t pid);

// This returns the resident memory that a process shares with no file and no fuzzer.
uint64_t process_own_bytes(pid_t pid);

// This kills every process below the host, and waits until they are gone.
void kill_descendants(void);

enum { LINE_BYTES = 512 };

// This reads the start of /proc/PID/task/PID/NAME, where PID may be any thread's id.
bool thread_read_line(pid_t thread, const char *name, char line[LINE_BYTES]);

// ---- threads.c: the threads of a run, in its process and in those that it has started ----

// This names a thread, and the process that it is in.
struct thread {
  pid_t id, process;
};

// This lists the threads of one run.
struct threads {
  uint32_t count;
  struct thread items[256];
};

// This lists the threads of a process and of all its descendants.
void threads_list(struct threads *threads, pid_t process);

// This returns the process of a thread that is running or waiting for a processor, or 0 if all of
// the run's threads sleep.
pid_t threads_find_runnable(pid_t process);

// This returns the thread that keeps this listed process from finishing. Its stack shows the cause.
struct thread threads_find_stuck(const struct threads *threads, pid_t process);

// ---- syscall_trace.c: what the sandbox refuses, and whether the input is read ----

// This looks at a traced thread that has stopped with this wait status, and lets it go on.
void syscall_trace_step(struct kraken_syscall_trace *trace, const struct scratch *scratch,
                        pid_t thread, int status);

// ---- watchdog.c: time and memory limits ----

// The watchdog follows the current run's time and memory, and ends it when it passes a limit.
struct watchdog {
  struct kraken_watch *watch;
  uint64_t memory_limit;
  struct kraken_request limits;
  uint64_t sequence;   // the watch's, at the last check
  uint64_t checked_ns; // when that was
  uint64_t cpu_ns;     // of the running process by then, or 0 if not yet known
  pid_t running;       // which process of the run that was
  uint64_t spent_ns;   // since the sequence last changed
  uint64_t setup_ns;   // that a child has spent on a late set-up
  uint64_t listed_ns;  // when the run's threads were last listed
  struct threads threads;
  struct thread stuck;                       // the one that gets the signals
  pid_t signalled;                           // the process that was told to end,
  uint32_t signals;                          // how often,
  uint64_t signalled_ns, signalled_spent_ns; // and when it last was
};

// This reads a clock, in nanoseconds.
uint64_t clock_ns(clockid_t clock);

// This sets the limits for a new batch.
void watchdog_start(struct watchdog *watchdog, struct kraken_request limits);

// This returns how many milliseconds may pass until the next check, or -1 if the forkserver is
// stuck.
int watchdog_check(struct watchdog *watchdog);
