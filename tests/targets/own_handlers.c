// A program with signal handlers of its own. The variable WHEN says where it installs them. The
// input's first byte picks what the run does, and so how the handler ends.
#include "harness.h"

#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

enum { PAGE = 4096 };

static char *guarded_page;
static sigjmp_buf recovery;
static volatile char pick;
static int *volatile nowhere;

static void on_signal(int number, siginfo_t *info, void *context) {
  if (number == SIGSEGV && info->si_addr == guarded_page) {
    mprotect(guarded_page, PAGE, PROT_READ | PROT_WRITE);
    return;
  }
  switch (pick) {
  case 'p':
  case 'P':
  case 'j':
    siglongjmp(recovery, 1);
  case 'a':
    signal(SIGABRT, SIG_DFL);
    abort();
  case 'r':
    signal(number, SIG_DFL);
    raise(number);
    return;
  case 'd': // the instruction then faults again
    signal(number, SIG_DFL);
    return;
  case 'q': // as a crash reporter does
    if (fork() > 0)
      wait(NULL);
    _exit(0);
  default:
    exit(3);
  }
}

static void install_if(const char *moment) {
  const char *wanted = getenv("WHEN");
  if (!wanted || strcmp(wanted, moment) != 0)
    return;
  struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO};
  sigaction(SIGSEGV, &action, NULL);
  sigaction(SIGILL, &action, NULL);
  sigaction(SIGABRT, &action, NULL);
}

static NOINLINE void then_exits(void) { *nowhere = 1; }
static NOINLINE void then_exits_quietly(void) { *nowhere = 2; }
static NOINLINE void then_aborts(void) { *nowhere = 3; }
static NOINLINE void then_raises(void) { *nowhere = 4; }
static NOINLINE void then_faults_again(void) { *nowhere = 5; }
static NOINLINE void then_jumps_out(void) { *nowhere = 6; }
static NOINLINE void after_the_barrier(void) { *nowhere = 7; }
static NOINLINE void after_the_probe(void) { *nowhere = 8; }
static NOINLINE void gives_up(void) { abort(); }

static NOINLINE void pass_write_barrier(void) {
  mprotect(guarded_page, PAGE, PROT_READ);
  *(volatile char *)guarded_page = 1;
}

static NOINLINE void probe_processor(void) {
  if (!sigsetjmp(recovery, 1))
    __asm__ volatile("ud2");
}

static void run(const uint8_t *data, size_t size) {
  install_if("run");
  switch (pick = (char)(size > 3 && !memcmp(data + 1, "#!!", 3) ? data[0] : 0)) {
  case 'e':
    return then_exits();
  case 'q':
    return then_exits_quietly();
  case 'a':
    return then_aborts();
  case 'r':
    return then_raises();
  case 'd':
    return then_faults_again();
  case 'g':
    return gives_up();
  case 'j':
    if (sigsetjmp(recovery, 1))
      exit(3);
    return then_jumps_out();
  case 'b':
    return pass_write_barrier();
  case 'B':
    return pass_write_barrier(), after_the_barrier();
  case 'p':
    return probe_processor();
  case 'P':
    return probe_processor(), pick = 'e', after_the_probe();
  default:
    return;
  }
}

__attribute__((constructor)) static void set_up(void) {
  guarded_page = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  install_if("constructor");
}

#ifdef AS_HARNESS
int LLVMFuzzerInitialize(int *count, char ***arguments) { return install_if("start"), 0; }

HARNESS { return run(data, size), 0; }
#else
int main(void) {
  uint8_t data[64];
  install_if("start");
  run(data, fread(data, 1, sizeof data, stdin));
}
#endif
