// This file sets up the target's process: its arguments, descriptors, environment and sandbox.
#include "host/host.h"
#include "runtime/abi.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum { EXIT_NOT_STARTED = 127, FIRST_SPARE_FD = KRAKEN_FD_INPUT + 1 };

static _Noreturn void fail(const char *what) {
  fprintf(stderr, "kraken: %s: %s\n", what, strerror(errno));
  _exit(EXIT_NOT_STARTED);
}

// This is the one place that interprets `@@`. It returns whether any argument held it; if none did,
// the input file is the target's stdin.
static bool substitute_input_path(char **arguments, const char *path) {
  bool found = false;
  for (; *arguments; arguments++) {
    const char *mark = strstr(*arguments, "@@");
    if (!mark)
      continue;
    found = true;
    if (asprintf(arguments, "%.*s%s%s", (int)(mark - *arguments), *arguments, path, mark + 2) < 0)
      fail("cannot build the command");
  }
  return found;
}

// A descriptor may have another's final number, so all of them step aside first.
static void place_descriptors(int (*moves)[2], size_t count) {
  for (size_t i = 0; i < count; i++)
    if ((moves[i][0] = fcntl(moves[i][0], F_DUPFD_CLOEXEC, FIRST_SPARE_FD)) < 0)
      fail("cannot set up the target's descriptors");
  for (size_t i = 0; i < count; i++)
    dup2(moves[i][0], moves[i][1]);
}

static void prepare_process(void) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  setpgid(0, 0); // so that the target's kill(0, ...) spares the host
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, NULL);
  // A limit of 0 is ignored where cores go to a pipe, but one of 1 is not.
  if (setrlimit(RLIMIT_CORE, &(struct rlimit){1, 1}) < 0)
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  // Fixed addresses make runs repeat, and older sanitizers fail under wide randomisation.
  // Containers may refuse this.
  personality(ADDR_NO_RANDOMIZE);
  // When memory runs out, the kernel is to kill a run, and not the fuzzer or the user's editor.
  int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
  dprintf(score, "1000");
}

// The loader splits its list at spaces and colons, so the library goes by a link's plain name.
static void preload(const struct scratch *scratch, const char *library, const char *name) {
  const char *others = getenv("LD_PRELOAD");
  char *link = NULL, *list = NULL;
  if (asprintf(&link, "%s/" KRAKEN_OWN_FILES "%s.so", scratch->path, name) < 0 ||
      symlink(library, link) < 0 ||
      asprintf(&list, "%s%s%s", others ? others : "", others ? ":" : "", link) < 0)
    fail("cannot preload a library");
  setenv("LD_PRELOAD", list, 1);
}

static void strip_variable_prefixes(void) {
  static const char prefix[] = "TARGET_";
  for (char **variable = environ; *variable; variable++)
    if (strncmp(*variable, prefix, sizeof prefix - 1) == 0)
      *variable += sizeof prefix - 1;
}

static _Noreturn void become_target(const struct scratch *scratch, struct launch_options options,
                                    int control) {
  prepare_process();
  strip_variable_prefixes();
  const char *folder = options.folder ? options.folder : scratch->path;
  if (chdir(folder) < 0)
    fail("cannot enter the working folder");
  int null = open("/dev/null", O_RDWR | O_CLOEXEC);
  int input = open(scratch->input, O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (write(input, options.input, options.input_size) != (ssize_t)options.input_size)
    fail("cannot write the input file");
  bool by_name = substitute_input_path(options.command + 1, scratch->input);
  int moves[][2] = {
      {by_name ? null : open(scratch->input, O_RDONLY | O_CLOEXEC), STDIN_FILENO},
      {null, STDOUT_FILENO},
      {options.channel, KRAKEN_FD_CHANNEL},
      {options.shared_corpus, KRAKEN_FD_SHARED_CORPUS},
      {control, KRAKEN_FD_CONTROL},
      {input, KRAKEN_FD_INPUT},
  };
  place_descriptors(moves, sizeof moves / sizeof *moves);
  setenv("TMPDIR", scratch->path, 1);
  setenv("HOME", scratch->path, 0);
  setenv("PWD", folder, 1);
  preload(scratch, options.engine, "engine");
  if (!options.is_afl && !options.runs_once)
    setenv(KRAKEN_ENGINE_VARIABLE, options.engine, 1);
  if (*options.pin)
    preload(scratch, options.pin, "pin");
  if (options.is_traced)
    ptrace(PTRACE_TRACEME, 0, NULL, NULL);
  if (!sandbox_enter(options.sandbox, scratch->path))
    fail("cannot put the target in its sandbox");
  execv(options.command[0], options.command);
  fail("cannot start the target");
}

// A sandboxed process cannot make a segment, so the host does. It is removed at once, and so lasts
// only while it is in use.
static bool offer_segment(const char *variable, size_t size) {
  int id = shmget(IPC_PRIVATE, size, IPC_CREAT | SHM_NORESERVE | S_IRUSR | S_IWUSR);
  bool is_held = (intptr_t)shmat(id, NULL, SHM_RDONLY) != -1;
  shmctl(id, IPC_RMID, NULL);
  char text[16];
  snprintf(text, sizeof text, "%d", id);
  return is_held && setenv(variable, text, 1) == 0;
}

bool launch(struct target *target, const struct scratch *scratch, struct launch_options options) {
  int control[2], output[2];
  if (options.is_afl && !(offer_segment("__AFL_SHM_ID", KRAKEN_MAX_EDGES) &&
                          offer_segment("__AFL_SHM_FUZZ_ID", sizeof(uint32_t) + KRAKEN_MAX_INPUT)))
    return false;
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, control) < 0 ||
      pipe2(output, O_CLOEXEC) < 0)
    return false;
  pid_t pid = fork();
  if (pid == 0) {
    dup2(output[1], STDERR_FILENO);
    become_target(scratch, options, control[1]);
  }
  close(control[1]);
  close(output[1]);
  fcntl(output[0], F_SETFL, O_NONBLOCK);
  *target = (struct target){.forkserver = pid, .control = control[0], .output = output[0]};
  return pid > 0;
}
