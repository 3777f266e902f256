// This file turns the crash handler and the replaced functions on. The forkserver asks for that.
// A program that does not load the engine itself gets it from a constructor: one that AFL++ built
// (see afl/afl.h), or any program that a run starts.
#include "afl/afl.h"
#include "forkserver/crash_handler.h"
#include "forkserver/kernel.h"
#include "forkserver/sanitizers.h"
#include "preload/preload.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>

static struct server server = {.is_foreign_binary = true};
static pid_t run_pid; // its own pid, in a child of AFL++'s forkserver
static void (*set_report_descriptor)(void *descriptor);

void preload_activate(struct server *server) {
  if (active_server == server) // a program of AFL++'s is taking over
    return;
  active_server = server;
  threads_install();
  crash_handler_install();
  exceptions_install();
  children_install();
}

// Only the forkserver has its pipes, so this tells its children from those of a run.
static void after_fork(void) {
  if (KERNEL(fcntl, AFL_FD_CONTROL, F_GETFD) < 0)
    return;
  server.channel->watch.pid = run_pid = (pid_t)KERNEL(getpid, 0);
  server.is_in_run = true;
  if (set_report_descriptor)
    set_report_descriptor((void *)AFL_FD_REPORT);
  if (!server.channel->setup.replay)
    server_silence_stderr();
}

// AFL++'s runtime ends each turn of a persistent loop with raise(SIGSTOP). This reports the turn
// straight to kraken-afl, and waits for the next input.
EXPORT int raise(int number) {
  int32_t word = AFL_RAN;
  if (number != SIGSTOP || run_pid != getpid() || KERNEL(write, AFL_FD_RAN, &word, sizeof word) < 0)
    return (int)syscall(SYS_tgkill, getpid(), KERNEL(gettid, 0), number);
  long size = 0;
  while ((size = KERNEL(read, AFL_FD_GO, &word, sizeof word)) == -EINTR)
    continue;
  if (size <= 0)
    kernel_exit(0);
  return 0;
}

static void watch_afl_program(void) {
  server.channel = server_map(KRAKEN_FD_CHANNEL, PROT_READ | PROT_WRITE);
  server.engine = server_map(FD_ENGINE, PROT_READ | PROT_WRITE);
  sanitizers_detect(&server.channel->setup);
  set_report_descriptor = dlsym(RTLD_DEFAULT, "__sanitizer_set_report_fd");
  dlerror();
  preload_activate(&server);
  pthread_atfork(NULL, NULL, after_fork);
}

// A program inherits no descriptor that it could rely on, so this opens the forkserver's.
static void *map_forkservers(const char *pid, int descriptor, size_t size) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%ld/fd/%d", strtol(pid, NULL, 10), descriptor);
  long file = KERNEL(open, path, O_RDWR | O_CLOEXEC);
  if (file < 0)
    return NULL;
  long memory = KERNEL(mmap, 0, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  KERNEL(close, file);
  return memory < 0 ? NULL : (void *)memory;
}

static struct server *reporting_server;

static void add_report(const char *text) { crash_handler_add_text(reporting_server, text); }

static void collect_asan_reports(struct server *receiver) {
  reporting_server = receiver;
  void (*set_callback)(void (*)(const char *)) =
      dlsym(RTLD_DEFAULT, "__asan_set_error_report_callback");
  if (set_callback)
    set_callback(add_report);
  dlerror();
}

void preload_collect_reports(struct server *receiver) {
  if (!sanitizers_open_report_file())
    server_fail("cannot create a file for sanitizers' reports");
  collect_asan_reports(receiver);
}

void preload_leave_afl_forkserver(void) {
  run_pid = 0;
  preload_collect_reports(&server);
}

static void watch_started_program(const char *forkserver) {
  server.channel = map_forkservers(forkserver, KRAKEN_FD_CHANNEL, sizeof *server.channel);
  server.engine = map_forkservers(forkserver, FD_ENGINE, sizeof *server.engine);
  if (!server.channel || !server.engine)
    return;
  collect_asan_reports(&server); // The parent may have sent the program's stderr elsewhere.
  server.is_in_run = true;
  preload_activate(&server);
}

__attribute__((constructor)) static void begin(void) {
  libc(); // so that neither a signal handler nor every run has to look the functions up
  const char *forkserver = getenv(FORKSERVER_VARIABLE);
  if (getenv(AFL_PRELOAD_VARIABLE) && fcntl(AFL_FD_CONTROL, F_GETFD) >= 0)
    watch_afl_program();
  else if (forkserver)
    watch_started_program(forkserver);
}
