// This file follows the processes that a run starts.
//
// A forked child inherits our handlers and the shared memory. A new program gets them again through
// activate.c, provided that its environment still has our variables. For one that can load no
// library, such as a static program, the signal that its parent sees it die of is recorded.
#include "forkserver/crash_handler.h"
#include "forkserver/kernel.h"
#include "preload/preload.h"

#include <poll.h>
#include <stdarg.h>

enum { GRACE_MS = 10, LONG_GRACE_MS = 200 };

static const char *const passed_names[] = {
    "LD_PRELOAD=",   (FORKSERVER_VARIABLE "="), "ASAN_OPTIONS=",  "LSAN_OPTIONS=",
    "MSAN_OPTIONS=", "TSAN_OPTIONS=",           "UBSAN_OPTIONS=",
};
static char *passed[COUNT_OF(passed_names)]; // as NAME=VALUE, or null

static _Thread_local __attribute__((tls_model("initial-exec"))) pid_t *forking;

static bool is_in_run(void) { return active_server && active_server->is_in_run; }

// This returns where to write the child's process id, which is 0 until it is known.
static pid_t *list_child(void) {
  struct children *children = &active_server->engine->crash.children;
  uint32_t index = __atomic_fetch_add(&children->count, 1, __ATOMIC_SEQ_CST);
  pid_t *place = &children->pids[index % COUNT_OF(children->pids)];
  *place = 0;
  return place;
}

static void before_fork(void) { forking = is_in_run() ? list_child() : NULL; }

static void in_forked_child(void) {
  if (forking)
    *forking = (pid_t)KERNEL(getpid, 0);
}

static bool has_ended(pid_t child) {
  long handle = child ? KERNEL(pidfd_open, child) : -1;
  if (handle < 0)
    return child && KERNEL(kill, child, 0) < 0;
  struct pollfd source = {.fd = (int)handle, .events = POLLIN};
  bool is_over = KERNEL(poll, &source, 1, 0) > 0;
  KERNEL(close, handle);
  return is_over;
}

void children_await(struct server *server) {
  struct children *children = &server->engine->crash.children;
  struct kraken_watch *watch = &server->channel->watch;
  uint32_t ended = 0, waited_ms = 0;
  watch->setting_up = true;
  while (ended < min_u32(children->count, COUNT_OF(children->pids)) &&
         waited_ms < (watch->long_timeout ? LONG_GRACE_MS : GRACE_MS)) {
    if (has_ended(children->pids[ended]))
      ended++;
    else
      KERNEL(poll, 0, 0, 1), waited_ms++;
  }
  crash_handler_await_recording(server);
  watch->setting_up = false;
  children->count = 0;
}

// This returns the entry of the environment that starts with `name`.
static char *find_variable(char *const *environment, const char *name) {
  for (; environment && *environment; environment++)
    for (size_t i = 0; (*environment)[i] == name[i]; i++)
      if (name[i] == '=')
        return *environment;
  return NULL;
}

static void note_passed_variables(void) {
  for (uint32_t i = 0; i < COUNT_OF(passed); i++)
    passed[i] = find_variable(environ, passed_names[i]);
}

void children_announce_forkserver(void) {
  char text[16]; // its length is fixed, so that the heap is laid out alike in every campaign
  snprintf(text, sizeof text, "%010d", getpid());
  setenv(FORKSERVER_VARIABLE, text, 1);
  note_passed_variables();
}

void children_install(void) {
  note_passed_variables();
  pthread_atfork(before_fork, NULL, in_forked_child);
}

// ---- Starting a program. After vfork(), nothing may be allocated. ----

static size_t room_for(char *const *environment) {
  size_t count = 0;
  while (environment && environment[count])
    count++;
  return count + COUNT_OF(passed) + 1;
}

static char **with_our_variables(char *const *environment, char **out) {
  size_t count = 0;
  for (; environment && environment[count]; count++)
    out[count] = environment[count];
  for (uint32_t i = 0; i < COUNT_OF(passed); i++)
    if (passed[i] && !find_variable(environment, passed_names[i]))
      out[count++] = passed[i];
  out[count] = NULL;
  return out;
}

// These start a program with Kraken's variables in its environment, and list it as the run's child.
#define EXEC_FUNCTION(name)                                                                        \
  EXPORT int name(const char *program, char *const arguments[], char *const environment[]) {       \
    char *whole[room_for(environment)];                                                            \
    if (is_in_run() && !server_is_run_process(active_server))                                      \
      *list_child() = (pid_t)KERNEL(getpid, 0);                                                    \
    return libc()->name(program, arguments, with_our_variables(environment, whole));               \
  }

EXEC_FUNCTION(execve)
EXEC_FUNCTION(execvpe)

// These call our execve() and execvpe(), which the C library's own versions would bypass.
EXPORT int execv(const char *path, char *const words[]) { return execve(path, words, environ); }
EXPORT int execvp(const char *file, char *const words[]) { return execvpe(file, words, environ); }

// These do the same for a program whose arguments are given one by one.
#define EXEC_LIST_FUNCTION(name, start, environment)                                               \
  EXPORT int name(const char *program, const char *first, ...) {                                   \
    va_list rest;                                                                                  \
    size_t count = 2;                                                                              \
    va_start(rest, first);                                                                         \
    while (va_arg(rest, char *))                                                                   \
      count++;                                                                                     \
    va_end(rest);                                                                                  \
    char *words[count];                                                                            \
    va_start(rest, first);                                                                         \
    for (size_t i = 0; i < count; i++)                                                             \
      words[i] = i ? va_arg(rest, char *) : (char *)first;                                         \
    int result = start(program, words, environment);                                               \
    va_end(rest);                                                                                  \
    return result;                                                                                 \
  }

EXEC_LIST_FUNCTION(execl, execve, environ)
EXEC_LIST_FUNCTION(execlp, execvpe, environ)
EXEC_LIST_FUNCTION(execle, execve, va_arg(rest, char **))

// These spawn a child with Kraken's variables in its environment, and list it as the run's child.
#define SPAWN_FUNCTION(name)                                                                       \
  EXPORT int name(pid_t *restrict pid, const char *restrict program,                               \
                  const posix_spawn_file_actions_t *restrict actions,                              \
                  const posix_spawnattr_t *restrict attributes, char *const words[restrict],       \
                  char *const environment[restrict]) {                                             \
    char *whole[room_for(environment)];                                                            \
    pid_t child = 0;                                                                               \
    int error = libc()->name(&child, program, actions, attributes, words,                          \
                             with_our_variables(environment, whole));                              \
    if (!error && is_in_run())                                                                     \
      *list_child() = child;                                                                       \
    if (!error && pid)                                                                             \
      *pid = child;                                                                                \
    return error;                                                                                  \
  }

SPAWN_FUNCTION(posix_spawn)
SPAWN_FUNCTION(posix_spawnp)

// ---- Waiting for a child ----

static int note_status(int status) {
  if (is_in_run() && WIFSIGNALED(status) && is_crash_signal(WTERMSIG(status)))
    crash_handler_note_child_death(active_server, WTERMSIG(status));
  return status;
}

// This waits for a child, and records a crash if a crash signal ended it.
EXPORT pid_t wait4(pid_t wanted, int *status, int options, struct rusage *usage) {
  int own = 0;
  pid_t child = libc()->wait4(wanted, status ? status : &own, options, usage);
  if (child > 0)
    note_status(status ? *status : own);
  return child;
}

// These do the same for the other functions that return a child's wait status.
EXPORT pid_t wait(int *status) { return wait4(-1, status, 0, NULL); }
EXPORT pid_t waitpid(pid_t wanted, int *status, int how) { return wait4(wanted, status, how, 0); }
EXPORT int system(const char *command) { return note_status(libc()->system(command)); }
EXPORT int pclose(FILE *stream) { return note_status(libc()->pclose(stream)); }

// This does the same for waitid(), which describes the child's end in a siginfo_t.
EXPORT int waitid(idtype_t type, id_t id, siginfo_t *info, int options) {
  int result = libc()->waitid(type, id, info, options);
  if (result == 0 && info && (info->si_code == CLD_KILLED || info->si_code == CLD_DUMPED))
    note_status(info->si_status);
  return result;
}
