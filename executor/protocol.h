// This is the protocol between a worker (Python), kraken-host, and the engine inside the target.
// kraken_server/ipc/protocol.py mirrors it, and a test compares every size and offset.
//
// Start-up. The worker fills in the channel's `setup`, lists the modules that the campaign already
// knows, and starts kraken-host. The host makes a scratch folder and starts the target. The
// target's runtime loads the engine, which maps the channel and the shared corpus, adds its modules
// to the list and tells the host that it is ready. The host answers KRAKEN_REPLY_READY.
//
// Each batch. The worker fills in `batch` and `jobs`, and writes a kraken_request to the host. The
// host wakes the forkserver and enforces the limits through `watch`. The engine works through the
// jobs and leaves `stats`, `finds` and `faults`. The host answers KRAKEN_REPLY_DONE.
//
// Between batches. The worker may rewrite `dictionary`, and then raises `setup.dictionary_version`.
//
// Exit. When the worker's pipe closes, or the target fails, the host kills every process under it
// and removes the scratch folder.
//
// The target can write to the whole channel, so neither host nor worker trusts what it reads there.
#pragma once

#include <stdint.h>

enum {
  KRAKEN_MAGIC = 0x4e4b524b,
  KRAKEN_VERSION = 1,
  KRAKEN_NONE = 0x7fffffff, // an index that refers to nothing

  // Shared memory is sparse, so generous capacities cost address space only.
  KRAKEN_MAX_INPUT = 1 << 20,
  KRAKEN_MAX_EDGES = 1 << 24,
  KRAKEN_MAX_REGIONS = 1 << 23,
  KRAKEN_MAX_MODULES = 1024,
  KRAKEN_MAX_ENTRIES = 1 << 22,
  KRAKEN_MAX_JOBS = 512,
  KRAKEN_MAX_STAGES = 16,
  KRAKEN_MAX_PARTS = 64,
  KRAKEN_MAX_SITES = 4096,     // of comparisons in a diff's changed lines
  KRAKEN_MAX_OPTIONS = 4096,   // rows of the table of options
  KRAKEN_MAX_ARGUMENTS = 1024, // of a command that options are added to
  KRAKEN_OPTION_BYTES = 120,
  KRAKEN_STRINGS_BYTES = 1 << 20,
  KRAKEN_MAX_FAULTS = 8,
  KRAKEN_MAX_FRAMES = 256,
  KRAKEN_MAX_OBJECTS = 32,
  KRAKEN_MAX_LOOP = 64,
  KRAKEN_MAX_REFUSALS = 8,
  KRAKEN_MAX_LISTENERS = 16,
  KRAKEN_SOCKET_BYTES = 128, // of a socket's name, such as "tcp:8080"
  KRAKEN_REPLY_BYTES = 1 << 20,
  KRAKEN_FAULT_KEYS = 1 << 15,
  KRAKEN_ID_BYTES = 32,
  KRAKEN_PATH_BYTES = 1024,
  KRAKEN_TEXT_BYTES = 1 << 16,
  KRAKEN_DICTIONARY_BYTES = 1 << 20,
  KRAKEN_LEARNT_BYTES = 1 << 19,
  KRAKEN_INPUTS_BYTES = 1 << 23,
  KRAKEN_FINDS_BYTES = 1 << 27,
};

// This stands for the address of a memory fault that the processor refused without looking it up.
#define KRAKEN_NO_ADDRESS INT64_MAX

// Kraken's own files in the scratch folder, such as the preloaded libraries, have this prefix.
#define KRAKEN_OWN_FILES ".kraken-"

// The paths that an option's value can stand for are the input file's, with these endings.
#define KRAKEN_SECOND_SUFFIX ".second"
#define KRAKEN_OUTPUT_SUFFIX ".output"

// The host passes these descriptors to the target. They lie above those that programs commonly use.
enum { KRAKEN_FD_CHANNEL = 220, KRAKEN_FD_SHARED_CORPUS, KRAKEN_FD_CONTROL, KRAKEN_FD_INPUT };

// With SIGXCPU, the host tells a run to record its stack and end. A hang waits for a second one.
enum { KRAKEN_KILL_SIGNAL = 24 };

// ---- The pipes between worker and host ----

// The worker sends a request to start a batch.
struct kraken_request {
  uint32_t run_limit_ms;  // for an ordinary run
  uint32_t hang_limit_ms; // for a run marked `long_timeout`
};

enum kraken_reply_kind {
  KRAKEN_REPLY_READY,
  KRAKEN_REPLY_DONE,
  KRAKEN_REPLY_DIED,          // the forkserver ended; `status` is its wait status
  KRAKEN_REPLY_TIMED_OUT,     // the forkserver did not answer in time
  KRAKEN_REPLY_OUT_OF_MEMORY, // it passed the memory limit while starting
};

// These bits say what the sandbox enforces.
enum kraken_protection {
  KRAKEN_PROTECT_FILES = 1,
  KRAKEN_PROTECT_SECRETS = 2,
  KRAKEN_PROTECT_NETWORK = 4,
  KRAKEN_PROTECT_SIGNALS = 8,
  KRAKEN_PROTECT_PRIVILEGES = 16,
};

// The host sends a reply when the target is ready, when a batch ends, or when the target fails.
struct kraken_reply {
  uint32_t kind;
  int32_t status;
  uint32_t protections;
};

// ---- The channel: one per running target ----

enum kraken_runner {
  KRAKEN_RUNNER_AUTO,
  KRAKEN_RUNNER_HARNESS,
  KRAKEN_RUNNER_FORK,
  KRAKEN_RUNNER_REWIND,
  KRAKEN_RUNNER_AFL,
};

// This says why the fork runner is used in place of the rewind runner.
enum kraken_fallback {
  KRAKEN_FALLBACK_NONE,
  KRAKEN_FALLBACK_SANITIZER,
  KRAKEN_FALLBACK_UNSUPPORTED, // by the kernel, or for this process's memory
  KRAKEN_FALLBACK_SYSTEM_CALL, // too many runs made one that cannot be undone
  KRAKEN_FALLBACK_DEATHS,      // too many runs killed their process
  KRAKEN_FALLBACK_DISAGREED,
  KRAKEN_FALLBACK_NO_FASTER,
};

// Tests and benchmarks switch these off, to show what each is worth.
enum kraken_technique {
  KRAKEN_COMPARISONS = 1,
  KRAKEN_COLOURING = 2,
  KRAKEN_CHECKSUMS = 4,
  KRAKEN_VALUE_PROFILE = 8,
  KRAKEN_BANDITS = 16,
  KRAKEN_TOKEN_WEIGHTS = 32,
  KRAKEN_LENGTH_GROWTH = 64,
  KRAKEN_TRIMMING = 128,
  KRAKEN_LENGTH_FIELDS = 256,
  KRAKEN_TEXT = 512,
  KRAKEN_SPARSE_SCAN = 1024,
  KRAKEN_SLOW_INPUTS = 2048,
  KRAKEN_BOUNDARIES = 4096,
  KRAKEN_COMPRESSED = 8192,
  KRAKEN_STATES = 16384,
  KRAKEN_CONFIGURATION = 32768,
};

enum kraken_sanitizer {
  KRAKEN_SANITIZER_ADDRESS = 1,
  KRAKEN_SANITIZER_MEMORY = 2,
  KRAKEN_SANITIZER_THREAD = 4,
  KRAKEN_SANITIZER_LEAK = 8,
  KRAKEN_SANITIZER_UNDEFINED = 16, // its runtime is part of the first three
};

// The setup says how to run the target. The worker fills it in, except where noted.
struct kraken_setup {
  uint64_t seed;
  uint32_t runner;             // a request; the forkserver replaces it with its choice
  uint32_t repeatable;         // count cost in edge hits, not in time
  uint32_t faults_only;        // report every fault, and no finds
  uint32_t replay;             // keep the target's stderr, and reuse no process
  uint32_t leaks;              // look for them after each run of a harness
  uint32_t dictionary_size;    // records of a length byte and a token
  uint32_t dictionary_version; // the engine reloads the dictionary when this changes
  uint32_t without;            // the techniques that are turned off
  uint32_t max_size;           // of an input that the engine makes
  uint32_t option_index;       // the argument before which an input's options go, or 0 for none
  uint32_t option_count;       // the rows of `options`; with none, options are not mutated
  uint32_t site_count;         // the rows of `sites`, which only grows
  uint32_t keeps_stdout;       // a run with options sends its stdout to stderr
  uint32_t late_setup;  // each child initialises the harness; the forkserver may ask for that
  uint32_t has_threads; // from the forkserver: those are missing in its children
  uint32_t first_size;  // the host starts the input file with so much of `inputs`
  uint32_t sanitizers;  // from the forkserver
  uint32_t fallback, fallback_call;   // from the forkserver, which may change `runner` at any time
  char input_path[KRAKEN_PATH_BYTES]; // from the host: the file behind `@@` or stdin
  char socket[KRAKEN_SOCKET_BYTES];   // the one to emulate, or "auto"; empty if it is no server
};

// A module is an executable or library. Edge (module, index) has the number `first_edge + index` in
// every process of a campaign, whatever order the modules are loaded in; regions likewise. A module
// with no path holds extra counters, which guide the search but stand for no code.
struct kraken_module {
  uint8_t id[KRAKEN_ID_BYTES]; // the build id, padded with zeros
  uint32_t first_edge, edge_count;
  uint32_t first_region, region_count;
  uint32_t has_regions; // otherwise built without the pass, and each function is a region
  char path[KRAKEN_PATH_BYTES];
};

enum kraken_batch_kind {
  KRAKEN_BATCH_FUZZ,    // mutate entries of the shared corpus
  KRAKEN_BATCH_MEASURE, // run the inputs in `inputs` as they are
  KRAKEN_BATCH_PROBE,   // likewise, but save each as a find, and fill `strings`
};

// A batch is the work that the worker asks for at once.
struct kraken_batch {
  uint64_t max_runs;
  uint64_t budget_ns;
  uint32_t kind;
  uint32_t job_count;
  uint32_t entry_count; // how much of the shared corpus is valid
  uint32_t recheck;     // whether a run that times out may be retried with the long timeout
  uint32_t path_quota;  // how many inputs with new paths to leave in `inputs`
  uint32_t is_directed; // whether the jobs aim at a diff's changed lines
  uint32_t cancel;      // set at any time, to end the batch after the current run
};

// A job names one input of a batch.
struct kraken_job {
  uint32_t source;    // an entry of the shared corpus, or an offset into `inputs`
  uint32_t size;      // of an input in `inputs`
  uint32_t budget_ns; // how long to fuzz the entry
  uint32_t is_done;   // result: false if the batch ended first
  uint32_t outcome;   // result, when measuring
};

// This is what one search stage did in a batch. The runs of all stages add up to a fuzzing batch's.
struct kraken_stage_stats {
  uint64_t runs, finds;
  uint64_t ns; // by the engine's clock, which counts edge hits in a repeatable campaign
};

// The engine adds up here what it does in a batch.
struct kraken_batch_stats {
  uint64_t runs;
  uint64_t work;               // what they would cost on an idle machine, going by their edge hits
  uint64_t cpu_ns;             // that the target's processes had
  uint32_t rejected, timeouts; // runs
  uint32_t checked_features,
      unstable_features; // features of an input that ran twice, and those that differed
  uint32_t finds_size;
  uint32_t fault_count;
  uint32_t path_count;
  uint32_t strings_size;
  int32_t status; // the wait status of the last run that ended its process
  struct kraken_stage_stats stages[KRAKEN_MAX_STAGES]; // in the order of engine/stages.h
};

enum kraken_outcome {
  KRAKEN_RAN,
  KRAKEN_REJECTED, // the harness returned -1
  KRAKEN_CRASHED,
  KRAKEN_TIMED_OUT,
  KRAKEN_OUT_OF_MEMORY,
};

// The host follows runs through this, with no system call on the engine's side.
struct kraken_watch {
  uint64_t sequence;      // goes up when a run starts and when it ends: odd during a run
  uint64_t kill_sequence; // from the host: the value of `sequence` that `kill_reason` applies to
  uint32_t kill_reason;   // from the host: KRAKEN_TIMED_OUT or KRAKEN_OUT_OF_MEMORY
  uint32_t long_timeout;
  uint32_t setting_up; // the time is not to be charged to a run
  int32_t pid;         // the process that runs the input
};

// A feature is `edge << 3 | bucket`, where the bucket classes the edge's hit count.
// In `finds`, this header is followed by features, regions and the input, padded to 4 bytes.
struct kraken_find {
  uint32_t job;
  uint32_t parent; // an earlier find of this batch, or KRAKEN_NONE for the job's own input
  uint32_t cost_ns;
  uint32_t feature_count, region_count, size;
  uint32_t new_count; // the first so many features were not in `seen`
  uint32_t replaces;  // an entry whose own features it has, and lists first; or KRAKEN_NONE
};

// A frame is one function call on a recorded stack.
struct kraken_frame {
  uint64_t offset;       // an address within the instruction, as the object file numbers it
  uint32_t object;       // index into `objects`, or KRAKEN_NONE
  uint32_t instrumented; // whether the function was built by our compilers
};

// A dying run records this about itself.
struct kraken_crash_info {
  uint64_t address; // that a memory fault touched
  uint32_t signal;
  uint32_t stack_exhausted;
  uint32_t in_child;   // it happened in a process that the run had started
  uint32_t was_killed; // by a SIGKILL that was not the host's, as when the kernel lacks memory
  uint32_t is_guessed; // which frames are instrumented; a sanitizer's may be among them
  uint32_t frame_count, object_count, report_size;
  // For a hang, these are the outermost frame that was still taking edges, and the offsets of
  // those.
  uint32_t loop_frame, loop_count;
  uint64_t loop[KRAKEN_MAX_LOOP];
  struct kraken_frame frames[KRAKEN_MAX_FRAMES];
  char objects[KRAKEN_MAX_OBJECTS][KRAKEN_PATH_BYTES];
  char report[KRAKEN_TEXT_BYTES]; // what a sanitizer printed
};

// A fault is a run that crashed, hung or used too much memory. With the outcome KRAKEN_RAN, it is
// a harness that called exit().
struct kraken_fault {
  uint64_t key; // the same for faults with the same top of stack
  uint32_t outcome, size;
  uint32_t is_suspected; // it passed the limit for an ordinary run, and had no second try
  struct kraken_crash_info info;
  uint8_t input[KRAKEN_MAX_INPUT];
};

// Every fault is counted under its key, reported or not. The worker resets `hits`.
struct kraken_fault_count {
  uint64_t key;
  uint32_t hits, reports;
};

// This holds the end of the target's stderr, as a ring that the host fills.
struct kraken_output {
  uint64_t written;
  char text[KRAKEN_TEXT_BYTES];
};

enum kraken_refusal_kind {
  KRAKEN_REFUSED_WRITE,
  KRAKEN_REFUSED_NETWORK_SOCKET,
  KRAKEN_REFUSED_LOCAL_SOCKET,
  KRAKEN_REFUSED_SHARED_MEMORY, // or a semaphore or message queue
  KRAKEN_REFUSED_IO_URING,
};

// A refusal is a system call that the sandbox denied.
struct kraken_refusal {
  uint32_t kind;
  char path[KRAKEN_PATH_BYTES]; // of a write
};

// This is what the host saw of the target's system calls, if it was asked to trace them.
struct kraken_syscall_trace {
  uint32_t has_begun; // some containers forbid tracing
  uint32_t read_input;
  uint32_t refusal_count;
  struct kraken_refusal refusals[KRAKEN_MAX_REFUSALS];
};

// These bits say where the emulation of a server's sockets has differed from a real system.
enum kraken_server_note {
  KRAKEN_NOTE_OUTGOING = 1,   // it connected or sent to another server
  KRAKEN_NOTE_OTHER_KIND = 2, // it opened a raw, packet or SCTP socket, or the like
  KRAKEN_NOTE_CHROOT = 4,
  KRAKEN_NOTE_HELPERS = 8,       // it had started other processes before the snapshot
  KRAKEN_NOTE_EARLY_THREAD = 16, // so the snapshot came before the end of its start-up
  KRAKEN_NOTE_TLS = 32,
};

// This is what the emulation has learnt about a server, and the replies in its last run.
struct kraken_server_report {
  uint32_t has_forkserver;
  int32_t forkserver;    // a server that daemonises goes on in another process
  uint32_t has_given_up; // it began to wait for other sockets, without the chosen one
  uint32_t type;         // of the chosen socket, such as SOCK_STREAM, or 0 until it exists
  uint32_t notes;
  uint32_t listener_count, redirected_count;
  uint32_t sent_count; // the server may close its connection before the last message
  // Item i is the size of all that the server sent before it got more than i messages.
  uint32_t reply_ends[KRAKEN_MAX_PARTS + 1];
  // These are places in the stream of all messages, at which a read has filled the server's buffer.
  uint32_t full_read_count, full_reads[KRAKEN_MAX_PARTS];
  char listeners[KRAKEN_MAX_LISTENERS][KRAKEN_SOCKET_BYTES];
  char redirected[KRAKEN_MAX_REFUSALS][KRAKEN_PATH_BYTES]; // files that it writes elsewhere
  uint8_t replies[KRAKEN_REPLY_BYTES];                     // only a replay keeps them
};

// A row of the table of options holds one way to give an option, as a part of an input. The rows
// of one option are adjacent.
struct kraken_option {
  uint16_t first_row, row_count; // of its option
  uint16_t subcommand;           // the row of the subcommand that it needs, if that is a valid row
  uint16_t size;
  uint8_t part[KRAKEN_OPTION_BYTES];
};

// A record in `strings` is one of these kinds, and two strings that each start with a length byte.
enum kraken_string_kind {
  KRAKEN_STRING_COMPARED,     // the target compared the two
  KRAKEN_STRING_SHORT_OPTION, // an option's name, and then bytes for its arity and its letter
  KRAKEN_STRING_LONG_OPTION,
  // A probe reports these if `sites` has any. The first string starts with the site's 4 bytes.
  KRAKEN_STRING_INTEGERS_AT_SITE, // a switch has no second operand
  KRAKEN_STRING_BUFFERS_AT_SITE,
};

// The channel is the memory that a worker shares with one running target.
struct kraken_channel {
  // This has a bit for each known feature. The worker adds those of other workers' finds.
  // It comes first, to be aligned for the scan.
  uint8_t seen[KRAKEN_MAX_EDGES];
  _Alignas(uint64_t) uint8_t learnt[KRAKEN_LEARNT_BYTES]; // only engine/learnt.c looks inside
  uint32_t magic, version;
  struct kraken_watch watch;
  struct kraken_batch batch;
  struct kraken_batch_stats stats;
  struct kraken_setup setup;
  uint32_t module_count;
  struct kraken_module modules[KRAKEN_MAX_MODULES];
  struct kraken_job jobs[KRAKEN_MAX_JOBS];
  uint32_t path_ends[KRAKEN_MAX_JOBS]; // in `inputs`
  struct kraken_fault_count fault_counts[KRAKEN_FAULT_KEYS];
  struct kraken_fault faults[KRAKEN_MAX_FAULTS];
  struct kraken_output output;
  struct kraken_syscall_trace syscall_trace;
  struct kraken_server_report server;
  struct kraken_option options[KRAKEN_MAX_OPTIONS];
  uint32_t sites[KRAKEN_MAX_SITES]; // for engine/stage_directed.h, and for probes
  uint8_t strings[KRAKEN_STRINGS_BYTES];
  uint8_t dictionary[KRAKEN_DICTIONARY_BYTES];
  uint8_t inputs[KRAKEN_INPUTS_BYTES];
  uint8_t finds[KRAKEN_FINDS_BYTES];
};

// ---- The shared corpus: one per machine, which its workers only read ----

// An entry is one input of the corpus. Its features, regions and bytes lie at `offset`.
struct kraken_entry {
  uint64_t offset;
  uint32_t feature_count, region_count, size;
  uint32_t cost_ns;
  uint32_t is_seed;
  uint32_t replaces;       // an earlier entry, which it takes over from, or KRAKEN_NONE
  uint32_t own_count;      // the first so many features are in no earlier entry but that
  uint32_t own_edge_count; // and so many of those are of edges that are in none
};

// This is the head of the shared corpus. The entries' data follows it.
struct kraken_shared_corpus {
  uint64_t length;     // raised once an entry is whole; this is how workers learn of it
  uint64_t is_seeding; // the stored corpus or the seeds are still being added
  uint16_t region_owners[KRAKEN_MAX_REGIONS];
  struct kraken_entry entries[KRAKEN_MAX_ENTRIES];
};
