// A program that does its work in a child, and ignores how that ends. The input's first byte picks
// the way to start the child, and each way has a bug of its own.
#include "harness.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

static int *volatile nowhere;

static NOINLINE void in_fork(void) { *nowhere = 1; }
static NOINLINE void in_grandchild(void) { *nowhere = 2; }
static NOINLINE void in_exec(void) { *nowhere = 3; }
static NOINLINE void in_spawn(void) { *nowhere = 4; }
static NOINLINE void in_shell(void) { *nowhere = 5; }
static NOINLINE void overflows_int(void) { sink = INT_MAX, sink = sink + 1; }

static NOINLINE void writes_past_end(void) {
  volatile char *volatile block = malloc(8);
  block[8] = 1;
  free((void *)block);
}

static NOINLINE void reads_freed(void) {
  char *volatile block = calloc(1, 8);
  free(block);
  sink = (uint8_t)block[0];
}

static NOINLINE void spins(void) {
  for (sink = 1; sink;)
    continue;
}

static int work(char pick) {
  static void (*const jobs[128])(void) = {
      ['f'] = in_fork,         ['g'] = in_grandchild, ['e'] = in_exec,
      ['s'] = in_spawn,        ['y'] = in_shell,      ['h'] = spins,
      ['w'] = writes_past_end, ['r'] = reads_freed,   ['u'] = overflows_int,
  };
  if (jobs[pick & 127])
    jobs[pick & 127]();
  return 0;
}

static void work_in_fork(char pick, int generations) {
  pid_t child = fork();
  if (child == 0) {
    generations > 1 ? work_in_fork(pick, generations - 1) : (void)work(pick);
    _exit(0);
  }
  waitpid(child, NULL, 0);
}

static void work_in_new_program(char *const words[], bool is_silenced) {
  pid_t child = fork();
  if (child == 0) {
    if (is_silenced)
      dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
    execve(words[0], words, (char *[]){NULL});
    _exit(1);
  }
  waitpid(child, NULL, 0);
}

static void run(char *program, const uint8_t *data, size_t size) {
  char pick[2] = {(char)(size > 3 && !memcmp(data + 1, "#!!", 3) ? data[0] : 0)};
  char *words[] = {program, pick, NULL}, command[PATH_MAX];
  pid_t child = 0;
  switch (*pick) {
  case 'e':
  case 'r':
  case 'u':
  case 'n':
    return work_in_new_program(words, *pick == 'r');
  case 's':
    posix_spawn(&child, program, NULL, NULL, words, __environ);
    return (void)waitpid(child, NULL, 0);
  case 'y':
    snprintf(command, sizeof command, "'%s' y; true", program);
    return (void)system(command);
  case 't': // ending a child is no crash
    if (!(child = fork()))
      pause();
    kill(child, SIGKILL);
    return (void)waitpid(child, NULL, 0);
  case 'k': // as the kernel does when it has no memory left
    return (void)raise(SIGKILL);
  default:
    return work_in_fork(*pick, *pick == 'g' ? 2 : 1);
  }
}

#ifdef AS_HARNESS
HARNESS { return run(getenv("HELPER"), data, size), 0; }
#else
int main(int count, char **arguments) {
  uint8_t data[64];
  if (count > 1)
    return work(arguments[1][0]);
  run(arguments[0], data, fread(data, 1, sizeof data, stdin));
}
#endif
