// This is the AFL runner, which kraken-host starts as `kraken-afl TARGET [ARG]...`. See afl.h.
#include "afl/afl.h"
#include "afl/handover.h"
#include "forkserver/kernel.h"
#include "forkserver/leftovers.h"
#include "forkserver/outcome.h"
#include "forkserver/sanitizers.h"
#include "forkserver/server.h"
#include "preload/preload.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PERSISTENT_RUN_NS = 20000, FORKED_RUN_NS = 200000 };

static struct server server;
static struct afl afl;
static struct afl_handover *handover; // or null, if the program may not take over
static bool is_persistent;
static pid_t waiting; // the process of the last run, if it has stayed for the next
static bool took_shortcut;

static void start_program(char **command) {
  int control[2], status[2], report[2];
  if (pipe2(control, O_CLOEXEC) < 0 || pipe2(afl.go, O_CLOEXEC) < 0 ||
      pipe2(status, O_CLOEXEC) < 0 || pipe2(report, O_CLOEXEC | O_NONBLOCK) < 0 ||
      (afl.forkserver = fork()) < 0)
    server_fail("cannot start the target");
  if (afl.forkserver == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setpgid(0, 0);
    dup2(control[0], AFL_FD_CONTROL);
    dup2(status[1], AFL_FD_STATUS);
    fcntl(KRAKEN_FD_CHANNEL, F_SETFD, 0);
    fcntl(FD_ENGINE, F_SETFD, 0);
    dup2(report[1], AFL_FD_REPORT);
    dup2(status[1], AFL_FD_RAN);
    dup2(afl.go[0], AFL_FD_GO);
    setenv(AFL_PRELOAD_VARIABLE, "1", 1);
    execv(command[0], command);
    server_fail("cannot start the target");
  }
  close(control[0]);
  close(status[1]);
  close(report[1]);
  afl.control = control[1], afl.status = status[0], afl.report = report[0];
  signal(SIGPIPE, SIG_IGN);
}

// The host's watchdog ends a run that is late, so this needs no time limit.
static int32_t receive_word(void) {
  int32_t word = 0;
  if (TEMP_FAILURE_RETRY(read(afl.status, &word, sizeof word)) != sizeof word)
    exit(EXIT_FAILURE);
  return word;
}

// This returns the run's wait status, or AFL_RAN.
static int32_t request_run(void) {
  int32_t word = 0;
  if (write(took_shortcut ? afl.go[1] : afl.control, &word, sizeof word) != sizeof word)
    exit(EXIT_FAILURE);
  if (!took_shortcut) {
    word = receive_word(); // a quick run's answer can overtake its pid
    server.channel->watch.pid = waiting = word == AFL_RAN ? receive_word() : word;
  }
  word = word == AFL_RAN ? word : receive_word();
  int unread = 0; // by a process that died while it waited
  if (word != AFL_RAN && took_shortcut && ioctl(afl.go[0], FIONREAD, &unread) == 0 && unread &&
      read(afl.go[0], &unread, sizeof unread) < 0)
    exit(EXIT_FAILURE);
  took_shortcut = word == AFL_RAN;
  waiting = took_shortcut || WIFSTOPPED(word) ? waiting : 0;
  return word;
}

static void make_run(struct bytes input) {
  struct engine *engine = server.engine;
  deliver_input(&server.delivery, input, false);
  if (!waiting)
    leftovers_remove();
  crash_state_clear(&engine->crash);
  server.channel->watch.long_timeout |= is_persistent && !waiting;
  int status = request_run();
  outcome_trim_afl_map(&server);
  enum kraken_outcome outcome = !waiting ? outcome_of_process(&server, status)
                                : outcome_is_crash_elsewhere(&server) ? KRAKEN_CRASHED
                                                                      : KRAKEN_RAN;
  if (outcome != KRAKEN_RAN && !engine->crash.info.report_size) {
    ssize_t size = read(afl.report, engine->crash.info.report, sizeof engine->crash.info.report);
    engine->crash.info.report_size = size > 0 ? (uint32_t)size : 0;
  }
  engine_finish_run(engine, outcome);
}

// The three processes take turns, and to wake one on another core costs more than most runs. So for
// one batch they keep to the core that the kernel has just chosen, which is an idle one if any is.
static void run_batch(void) {
  cpu_set_t allowed, one;
  bool can_pin = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  const pid_t processes[] = {0, afl.forkserver, waiting};
  for (uint32_t i = 0; can_pin && i < COUNT_OF(processes); i++)
    sched_setaffinity(processes[i], sizeof one, &one);
  for (const struct run *run; (run = engine_next(server.engine));)
    make_run(run->input);
  if (can_pin)
    sched_setaffinity(0, sizeof allowed, &allowed);
}

// Triage needs a fresh process for each run, and `--runner` can ask for AFL++'s forkserver too.
static void prepare_handover(int shared_corpus) {
  const struct kraken_setup *setup = &server.channel->setup;
  if (!is_persistent && setup->runner == KRAKEN_RUNNER_AUTO && !setup->faults_only) {
    int file = memfd_create("kraken-handover", MFD_CLOEXEC);
    if (ftruncate(file, sizeof *handover) < 0 || dup2(file, AFL_FD_HANDOVER) < 0 ||
        dup2(shared_corpus, AFL_FD_SHARED_CORPUS) < 0)
      server_fail("cannot set up");
    handover = server_map(file, PROT_READ | PROT_WRITE);
    close(file);
    fcntl(KRAKEN_FD_CONTROL, F_SETFD, 0);
    fcntl(KRAKEN_FD_INPUT, F_SETFD, 0);
  }
  close(shared_corpus);
}

// This returns only if the program does not take over.
static void offer_handover(void) {
  if (!handover || !handover->is_before_main || afl.shares_input ||
      !sanitizers_allow_rewinding(&server.channel->setup))
    return;
  handover->map_size = afl.map_size;
  handover->dictionary_size = afl.dictionary_size;
  bytes_move(handover->dictionary, afl.dictionary, afl.dictionary_size);
  handover->is_offered = true;
  int32_t word = 0;
  if (write(afl.control, &word, sizeof word) != sizeof word)
    exit(EXIT_FAILURE);
  receive_word(); // the process id
  receive_word(); // its status, once it has ended
  if (handover->is_taken)
    exit(EXIT_FAILURE);
  handover->is_offered = false;
}

static void register_program(const char *program) {
  afl_register(&server, program, afl.map_size, (struct bytes){afl.dictionary, afl.dictionary_size});
  server.delivery.kind = afl.shares_input ? DELIVER_SHARED_MEMORY : DELIVER_FILE;
  server.engine->dispatcher.base_ns = is_persistent ? PERSISTENT_RUN_NS : FORKED_RUN_NS;
  server.channel->setup.runner = KRAKEN_RUNNER_AFL;
  server.channel->syscall_trace.read_input |= afl.shares_input;
}

int main(int argc, char **argv) {
  if (argc < 2)
    server_fail("cannot set up");
  int shared_corpus = dup(KRAKEN_FD_SHARED_CORPUS); // server_attach() reuses that descriptor
  server_attach(&server);
  children_announce_forkserver();
  server.delivery.test_case = afl_attach_segment("__AFL_SHM_FUZZ_ID", NULL);
  is_persistent = getenv("__AFL_PERSISTENT");
  prepare_handover(shared_corpus);
  start_program(argv + 1);
  afl_handshake(&afl);
  offer_handover();
  register_program(argv[1]);
  leftovers_begin(server.channel->setup.input_path);
  for (;;) {
    server_await_batch(&server);
    uint64_t start = kernel_clock_ns(CLOCK_MONOTONIC);
    run_batch();
    server.channel->stats.cpu_ns = kernel_clock_ns(CLOCK_MONOTONIC) - start; // CPU time is unknown
  }
}
