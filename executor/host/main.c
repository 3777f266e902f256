// This is the main loop of kraken-host, which relays batches between a worker and its target.
//
// kraken-host [OPTION]... CHANNEL CORPUS ENGINE PIN SCRATCH MEMORY_BYTES STARTUP_MS TARGET [ARG]...
//
// The first two are descriptors. ENGINE and PIN are libraries to preload; PIN may be empty. SCRATCH
// is the start of the folder's name. Requests arrive on stdin and replies leave on stdout; see
// protocol.h. The options set fields of `struct sandbox` and `struct launch_options`. The target's
// environment is ours, less the TARGET_ before each name.
#include "host/host.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
  ARG_CHANNEL,
  ARG_SHARED_CORPUS,
  ARG_ENGINE,
  ARG_PIN,
  ARG_SCRATCH,
  ARG_MEMORY,
  ARG_STARTUP,
  ARG_TARGET
};

// This holds all that the host knows of its one target.
struct host {
  struct kraken_channel *channel;
  struct sandbox sandbox;
  struct scratch scratch;
  struct target target;
  struct watchdog watchdog;
  uint32_t protections;
  int signals;
  int status;         // the forkserver's, once it has ended
  uint64_t written;   // to the output ring
  bool may_daemonise; // the target is a server that is still starting up
};

enum event { NOTHING, ANSWER, REQUEST, TARGET_ENDED, TIMED_OUT, OUT_OF_MEMORY, QUIT };

static void drain_output(struct host *host) {
  struct kraken_output *output = &host->channel->output;
  // Two reads empty a pipe of the default size; a flood must not keep us from the limits.
  for (int i = 0; i < 2 && host->target.output >= 0; i++) {
    size_t at = host->written % sizeof output->text;
    ssize_t size = read(host->target.output, output->text + at, sizeof output->text - at);
    if (size == 0) {
      close(host->target.output);
      host->target.output = -1;
    }
    if (size <= 0)
      break;
    output->written = host->written += (uint64_t)size;
  }
}

static enum event take_signal(struct host *host) {
  struct signalfd_siginfo info;
  if (read(host->signals, &info, sizeof info) != sizeof info || info.ssi_signo != SIGCHLD)
    return QUIT;
  enum event event = NOTHING;
  int status = 0;
  pid_t pid = 0;
  while ((pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0)
    if (WIFSTOPPED(status)) {
      syscall_trace_step(&host->channel->syscall_trace, &host->scratch, pid, status);
      raise(SIGCHLD); // others may be waiting, but the limits come first
      break;
    } else if (host->may_daemonise) {
      host->status = host->status ? host->status : status;
    } else if (pid == host->target.forkserver) {
      host->status = status;
      event = TARGET_ENDED;
    }
  return host->may_daemonise && pid < 0 ? TARGET_ENDED : event;
}

static enum event wait_for_event(struct host *host, int timeout_ms) {
  struct pollfd sources[] = {
      {.fd = STDIN_FILENO, .events = POLLIN},
      {.fd = host->target.control, .events = POLLIN},
      {.fd = host->target.output, .events = POLLIN},
      {.fd = host->signals, .events = POLLIN},
  };
  if (poll(sources, sizeof sources / sizeof *sources, timeout_ms) <= 0)
    return NOTHING;
  if (sources[2].revents)
    drain_output(host);
  if (sources[3].revents)
    return take_signal(host);
  if (sources[1].revents) {
    char word = 0;
    if (read(host->target.control, &word, 1) == 1)
      return ANSWER;
    close(host->target.control);
    host->target.control = -1;
  }
  return sources[0].revents ? REQUEST : NOTHING;
}

static enum event await_ready(struct host *host, uint64_t limit_ms) {
  uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + limit_ms * NS_PER_MS;
  enum event event = NOTHING;
  while (event == NOTHING) {
    if (process_own_bytes(host->target.forkserver) > host->watchdog.memory_limit)
      return OUT_OF_MEMORY;
    if (host->channel->server.has_given_up)
      return TARGET_ENDED;
    event = clock_ns(CLOCK_MONOTONIC) < deadline ? wait_for_event(host, 20) : TIMED_OUT;
  }
  return event;
}

static enum event run_batch(struct host *host) {
  enum event event = NOTHING;
  while (event == NOTHING || event == ANSWER)
    event = wait_for_event(host, -1);
  struct kraken_request request;
  if (event != REQUEST)
    return event;
  if (read(STDIN_FILENO, &request, sizeof request) != sizeof request)
    return QUIT;

  watchdog_start(&host->watchdog, request);
  send(host->target.control, "", 1, MSG_NOSIGNAL);
  for (event = NOTHING; event == NOTHING;) {
    int wait_ms = watchdog_check(&host->watchdog);
    scratch_clean(&host->scratch, host->watchdog.sequence);
    event = wait_ms < 0 ? TIMED_OUT : wait_for_event(host, wait_ms);
  }
  return event;
}

// This returns whether to go on. While a reply is due, the worker's pipe can only have closed.
static bool reply(struct host *host, enum event event, enum kraken_reply_kind success) {
  if (event == QUIT || event == REQUEST)
    return false;
  drain_output(host);
  struct kraken_reply message = {
      .kind = success, .status = host->status, .protections = host->protections};
  if (event == TARGET_ENDED)
    message.kind = KRAKEN_REPLY_DIED;
  else if (event != ANSWER)
    message.kind = event == OUT_OF_MEMORY ? KRAKEN_REPLY_OUT_OF_MEMORY : KRAKEN_REPLY_TIMED_OUT;
  return write(STDOUT_FILENO, &message, sizeof message) == sizeof message && event == ANSWER;
}

static void serve(struct host *host, uint64_t startup_ms) {
  if (!reply(host, await_ready(host, startup_ms), KRAKEN_REPLY_READY))
    return;
  if (host->may_daemonise)
    host->target.forkserver = host->channel->server.forkserver;
  host->may_daemonise = false;
  host->scratch.ready_ns = clock_ns(CLOCK_REALTIME);
  while (reply(host, run_batch(host), KRAKEN_REPLY_DONE))
    continue;
}

static int catch_signals(void) {
  static const int numbers[] = {SIGCHLD, SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM};
  sigset_t set;
  sigemptyset(&set);
  for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
    sigaddset(&set, numbers[i]);
  // An inherited SIG_IGN would reach the target. posix_spawn() leaves one on the signals that
  // glibc keeps for itself, which signal() refuses to touch.
  static const unsigned long default_action[4]; // the kernel's struct sigaction, all zero
  for (int number = 1; number < NSIG; number++)
    syscall(SYS_rt_sigaction, number, default_action, NULL, NSIG / 8);
  sigprocmask(SIG_BLOCK, &set, NULL);
  return signalfd(-1, &set, SFD_CLOEXEC);
}

static int fail(const char *what) {
  perror(what);
  return EXIT_FAILURE;
}

static bool add_path(struct path_list *path_list, const char *path) {
  return path_list->count < MOST_PATHS && (path_list->items[path_list->count++] = path);
}

static bool read_options(int argc, char **argv, struct sandbox *sandbox,
                         struct launch_options *options) {
  bool valid = true;
  for (int option; valid && (option = getopt(argc, argv, "+unaotd:e:w:h:r:")) != -1;)
    if (option == 'u')
      sandbox->is_off = true;
    else if (option == 'n')
      sandbox->has_network = true;
    else if (option == 'a')
      options->is_afl = true;
    else if (option == 'o')
      options->runs_once = true;
    else if (option == 't')
      options->is_traced = true;
    else if (option == 'd')
      options->folder = optarg;
    else if (option == 'e')
      options->extension = optarg;
    else if (option == 'w')
      valid = add_path(&sandbox->writable, optarg);
    else
      valid =
          option != '?' && add_path(option == 'h' ? &sandbox->hidden : &sandbox->readable, optarg);
  return valid && argc - optind > ARG_TARGET;
}

int main(int argc, char **argv) {
  struct host host = {.signals = catch_signals()};
  struct launch_options options = {.sandbox = &host.sandbox};
  if (!read_options(argc, argv, &host.sandbox, &options)) {
    fputs("kraken-host is started by Kraken, not by hand.\n", stderr);
    return EXIT_FAILURE;
  }
  argv += optind;
  host.protections = sandbox_protections(&host.sandbox);
  int channel = (int)strtol(argv[ARG_CHANNEL], NULL, 10);
  int shared_corpus = (int)strtol(argv[ARG_SHARED_CORPUS], NULL, 10);
  fcntl(channel, F_SETFD, FD_CLOEXEC);
  fcntl(shared_corpus, F_SETFD, FD_CLOEXEC);
  host.channel = mmap(NULL, sizeof *host.channel, PROT_READ | PROT_WRITE, MAP_SHARED, channel, 0);
  if (host.channel == MAP_FAILED || host.signals < 0 || chdir("/") < 0)
    return fail("kraken-host: cannot set up");
  if (!scratch_create(&host.scratch, argv[ARG_SCRATCH], options.extension))
    return fail("kraken-host: cannot create a scratch folder");
  if (!reaper_start(&host.scratch))
    return scratch_remove(&host.scratch), fail("kraken-host: cannot fork");
  snprintf(host.channel->setup.input_path, KRAKEN_PATH_BYTES, "%s", host.scratch.input);
  host.watchdog = (struct watchdog){.watch = &host.channel->watch,
                                    .memory_limit = strtoull(argv[ARG_MEMORY], NULL, 10)};

  int status = EXIT_SUCCESS;
  options.command = argv + ARG_TARGET;
  options.engine = argv[ARG_ENGINE];
  options.pin = argv[ARG_PIN];
  options.channel = channel;
  options.shared_corpus = shared_corpus;
  host.may_daemonise = host.channel->setup.socket[0];
  options.input = host.channel->inputs;
  options.input_size = host.channel->setup.first_size;
  if (launch(&host.target, &host.scratch, options))
    serve(&host, strtoull(argv[ARG_STARTUP], NULL, 10));
  else
    status = fail("kraken-host: cannot start the target");
  kill_descendants();
  scratch_remove(&host.scratch);
  return status;
}
