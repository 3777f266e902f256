// The first byte of the input picks something to leave behind in the process. Every run first looks
// for what earlier ones left, and exits by another path if it finds any. It never crashes.
#include "harness.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <fenv.h>
#include <locale.h>
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define FAR_AWAY ((void *)0x300000000000)

static int initialised = 7, zeroed;
static _Thread_local int own;
static char vast[256 << 20];
static _Alignas(4096) char page[4096];
static char **arguments;

static void ignore(int number) {}
static void *idle(void *started) { return sem_post(started), pause(), NULL; }
static void at_exit(void) { sink++; }

static void globals(void) { initialised = zeroed = own = 1; }
static void stack(void) { setenv("LEFT", "1", 1), arguments[0][0] = '!'; }
static void handlers(void) { signal(SIGUSR2, ignore), alarm(100); }
static void big_bss(void) { vast[sizeof vast / 2] = 1, memset(vast, 1, 24 << 20); }
static void streams(void) { fclose(stdin), fclose(stdout), dup2(STDERR_FILENO, 500); }
static void descriptors(void) { open("/dev/null", O_RDONLY), open("/dev/null", O_RDONLY); }
static void close_all(void) { closefrom(3); }
static void quick(void) { _exit(3); }
static void hooks(void) { atexit(at_exit), puts("unflushed"); }
static void libraries(void) { dlopen("libresolv.so.2", RTLD_NOW), setlocale(LC_ALL, "C.UTF-8"); }
static void remove_input(void) { unlink(arguments[1] ? arguments[1] : "none"); }
static void folder(void) { sink = chdir("/"); }
static void modes(void) { umask(0777); }
static void limits(void) { setrlimit(RLIMIT_FSIZE, &(struct rlimit){12345, RLIM_INFINITY}); }
static void protect(void) { mprotect(page, sizeof page, PROT_NONE); }
static void process(void) { fork() ? (void)wait(NULL) : exit(0); }

// It waits, or the thread's own edge would be covered in some runs and not in others.
static void thread(void) {
  static sem_t started;
  sem_init(&started, 0, 0), pthread_create(&(pthread_t){0}, NULL, idle, &started);
  sem_wait(&started);
}

static void mask(void) {
  sigset_t set;
  sigemptyset(&set), sigaddset(&set, SIGUSR1), sigprocmask(SIG_BLOCK, &set, NULL);
  fesetround(FE_UPWARD);
}

static void heap(void) {
  for (int i = 0; i < 64; i++)
    sink = *(volatile uint8_t *)memset(malloc(60000), 0xaa, 60000);
}

static void trim(void) {
  void *volatile block = memset(malloc(100000), 1, 100000);
  void *volatile fence = malloc(1000);
  free(block), malloc_trim(0), free(fence);
}

static void mappings(void) {
  void *volatile block = malloc(8 << 20);
  block = realloc(block, 32 << 20);
  block = mmap(FAR_AWAY, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void map_input(void) {
  int file = arguments[1] ? open(arguments[1], O_RDONLY) : STDIN_FILENO;
  uint8_t *input = mmap(FAR_AWAY, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0);
  if (input[0]++ != 'i')
    exit(1);
}

static void (*const mischief[256])(void) = {
    ['g'] = globals,   ['s'] = stack,        ['m'] = mask,      ['h'] = handlers, ['b'] = big_bss,
    ['o'] = streams,   ['d'] = descriptors,  ['c'] = close_all, ['q'] = quick,    ['x'] = hooks,
    ['l'] = libraries, ['u'] = remove_input, ['H'] = heap,      ['M'] = mappings, ['F'] = folder,
    ['U'] = modes,     ['L'] = limits,       ['P'] = protect,   ['T'] = thread,   ['K'] = process,
    ['R'] = trim,      ['i'] = map_input,
};

#define EXPECT(condition) ((condition) ? (void)0 : exit(__LINE__))

static bool heap_is_clean(void) {
  bool clean = true;
  for (int i = 0; i < 8; i++) {
    uint8_t *volatile block = calloc(1, 60000);
    clean &= !block[30000];
  }
  return clean;
}

static void inspect(void) {
  struct sigaction action;
  sigset_t blocked;
  struct rlimit limit;
  char folder[4096];
  EXPECT(initialised == 7 && !zeroed && !own && !vast[sizeof vast / 2] && !vast[20 << 20]);
  EXPECT(!getenv("LEFT") && arguments[0][0] == '/');
  EXPECT(!sigprocmask(SIG_BLOCK, NULL, &blocked) && !sigismember(&blocked, SIGUSR1));
  EXPECT(fegetround() == FE_TONEAREST);
  EXPECT(sigaction(SIGUSR2, NULL, &action) == 0 && action.sa_handler == SIG_DFL && !alarm(0));
  EXPECT(fcntl(STDOUT_FILENO, F_GETFD) >= 0 && fcntl(3, F_GETFD) < 0 && fcntl(500, F_GETFD) < 0);
  EXPECT(!dlopen("libresolv.so.2", RTLD_NOW | RTLD_NOLOAD) && *setlocale(LC_ALL, NULL) == 'C');
  EXPECT(heap_is_clean() && msync(FAR_AWAY, 4096, MS_ASYNC) < 0);
  EXPECT(getcwd(folder, sizeof folder) && folder[1] && !*(volatile char *)page);
  EXPECT(getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur != 12345);
  clockid_t clock = 0; // it is made from the thread id that libc remembers
  EXPECT(pthread_getcpuclockid(pthread_self(), &clock) == 0 &&
         ~(clock >> 3) == syscall(SYS_gettid));
}

int main(int argc, char **argv) {
  arguments = argv;
  inspect();
  FILE *input = argc > 1 ? fopen(argv[1], "rb") : stdin;
  int first = input ? fgetc(input) : EOF;
  EXPECT(first != EOF);
  if (mischief[first])
    mischief[first]();
  return 0;
}
