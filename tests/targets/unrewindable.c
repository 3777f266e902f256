// Programs that the rewind runner must give up on. The first argument says which.
#include "harness.h"

#include <fcntl.h>
#include <pthread.h>

static void *nothing(void *unused) { return unused; }

// A kernel counts a process's reads, and no rewind can take that back.
static bool has_read_much(void) {
  char text[256] = {0};
  int file = open("/proc/self/io", O_RDONLY);
  const char *count = read(file, text, sizeof text - 1) > 0 ? strstr(text, "syscr: ") : NULL;
  return count && strtol(count + 7, NULL, 10) > 0;
}

#ifdef WITHOUT_PAGEMAP
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

// As a sandbox might, this fails every pread() from a high descriptor, such as the pagemap's.
__attribute__((constructor)) static void before_the_fork(void) {
  struct sock_filter code[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_pread64, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
      BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, 100, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EACCES),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
        &(struct sock_fprog){sizeof code / sizeof *code, code});
}
#endif

int main(int argc, char **argv) {
  pthread_t thread;
  if (!strcmp(argv[1], "chdir"))
    sink = chdir(".");
  if (!strcmp(argv[1], "thread") && !pthread_create(&thread, NULL, nothing, NULL))
    pthread_join(thread, NULL);
  if (!strcmp(argv[1], "differs") && has_read_much())
    step();
  if (!strcmp(argv[1], "crashes") && has_read_much())
    abort();
  for (int i = 0; !strcmp(argv[1], "traps") && i < 5000; i++)
    alarm(0);
  return getchar() == '!' && step();
}
