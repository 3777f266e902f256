// This file finds a sanitizer's functions by name, and calls them around the target's code.
#include "forkserver/sanitizers.h"

#include "forkserver/kernel.h"
#include "forkserver/objects.h"
#include "forkserver/server.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
  MOST_ARGUMENTS = 7, // of what a harness defines
  SHADOW_SCALE = 3,
  LARGEST_WARM_BLOCK = 1 << 14,
};

// Each row names a symbol that shows that a sanitizer is linked in.
static const struct {
  const char *symbol;
  enum kraken_sanitizer sanitizer;
} symbols[] = {
    {"__asan_init", KRAKEN_SANITIZER_ADDRESS},
    {"__msan_init", KRAKEN_SANITIZER_MEMORY},
    {"__tsan_init", KRAKEN_SANITIZER_THREAD},
    {"__lsan_do_leak_check", KRAKEN_SANITIZER_LEAK},
    {"__ubsan_handle_add_overflow", KRAKEN_SANITIZER_UNDEFINED},
};

// MSan does not see the engine's writes, so it would take the engine's arguments for uninitialised.
static void (*stop_checking)(void), (*start_checking)(void), (*unpoison_arguments)(size_t count);

static pid_t (*bare_fork)(void);

static int (*find_leaks)(void);
static long blocks; // allocated, less freed

static void on_malloc(const volatile void *block, size_t size) {
  __atomic_add_fetch(&blocks, 1, __ATOMIC_RELAXED);
}

static void on_free(const volatile void *block) {
  __atomic_sub_fetch(&blocks, 1, __ATOMIC_RELAXED);
}

static void watch_for_leaks(void) {
  int (*install_hooks)(__typeof__(&on_malloc), __typeof__(&on_free)) =
      dlsym(RTLD_DEFAULT, "__sanitizer_install_malloc_and_free_hooks");
  if (install_hooks && install_hooks(on_malloc, on_free))
    find_leaks = dlsym(RTLD_DEFAULT, "__lsan_do_recoverable_leak_check");
}

void sanitizers_detect(struct kraken_setup *setup) {
  for (uint32_t i = 0; i < COUNT_OF(symbols); i++)
    if (dlsym(RTLD_DEFAULT, symbols[i].symbol))
      setup->sanitizers |= symbols[i].sanitizer;
}

void sanitizers_attach(struct kraken_setup *setup) {
  sanitizers_detect(setup);
  if (setup->sanitizers & KRAKEN_SANITIZER_MEMORY) {
    stop_checking = dlsym(RTLD_DEFAULT, "__msan_scoped_disable_interceptor_checks");
    start_checking = dlsym(RTLD_DEFAULT, "__msan_scoped_enable_interceptor_checks");
    unpoison_arguments = dlsym(RTLD_DEFAULT, "__msan_unpoison_param");
    const char *single_threaded = dlsym(RTLD_DEFAULT, "__libc_single_threaded");
    bare_fork = single_threaded && *single_threaded ? dlsym(RTLD_DEFAULT, "_Fork") : NULL;
  }
  if (setup->leaks && setup->sanitizers & KRAKEN_SANITIZER_LEAK)
    watch_for_leaks();
  dlerror();
  sanitizers_leave_target();
}

// Only AddressSanitizer says where its shadow is, and a search for leaks starts a process.
bool sanitizers_allow_rewinding(const struct kraken_setup *setup) {
  return setup->sanitizers & KRAKEN_SANITIZER_ADDRESS
             ? !setup->leaks
             : !(setup->sanitizers & ~KRAKEN_SANITIZER_UNDEFINED);
}

struct asan_layout sanitizers_find_asan(void) {
  void (*get_mapping)(size_t * scale, size_t * offset) =
      dlsym(RTLD_DEFAULT, "__asan_get_shadow_mapping");
  size_t scale = 0, offset = 0;
  if (get_mapping)
    get_mapping(&scale, &offset);
  dlerror();
  struct object object;
  if (scale != SHADOW_SCALE || !object_at((uintptr_t)get_mapping, &object))
    return (struct asan_layout){0};
  for (int i = 0; i < object.segment_count; i++) {
    const ElfW(Phdr) *segment = &object.segments[i];
    uintptr_t start = object.bias + segment->p_vaddr;
    if (segment->p_type == PT_LOAD && (uintptr_t)get_mapping - start < segment->p_memsz)
      return (struct asan_layout){offset, start, start + segment->p_memsz};
  }
  return (struct asan_layout){0};
}

// The allocator has four classes of size for each power of two, and maps memory for each class.
void sanitizers_warm_up(void) {
  void *(*make_fake_stack)(void) = dlsym(RTLD_DEFAULT, "__asan_get_current_fake_stack");
  dlerror();
  if (!make_fake_stack)
    return;
  make_fake_stack();
  for (size_t size = 1; size <= LARGEST_WARM_BLOCK; size += 8 + size / 8) {
    void *volatile block = malloc(size);
    free(block);
  }
}

static void (*set_report_descriptor)(void *descriptor); // or null, if there is no report file

// A sanitizer forgets its descriptor when it finds itself in a new process.
static void point_at_report_file(void) { set_report_descriptor((void *)FD_SANITIZER_REPORT); }

bool sanitizers_open_report_file(void) {
  set_report_descriptor = dlsym(RTLD_DEFAULT, "__sanitizer_set_report_fd");
  dlerror();
  if (!set_report_descriptor)
    return true;
  int file = memfd_create("kraken-report", 0);
  if (fcntl(file, F_SETFL, O_APPEND) < 0 || dup3(file, FD_SANITIZER_REPORT, O_CLOEXEC) < 0)
    return false;
  close(file);
  return pthread_atfork(NULL, NULL, point_at_report_file) == 0;
}

void sanitizers_clear_report_file(void) {
  if (set_report_descriptor)
    KERNEL(ftruncate, FD_SANITIZER_REPORT, 0);
}

void sanitizers_read_report_file(struct kraken_crash_info *info) {
  if (!set_report_descriptor || info->report_size)
    return;
  long size = KERNEL(pread64, FD_SANITIZER_REPORT, info->report, sizeof info->report, 0);
  info->report_size = size > 0 ? (uint32_t)size : 0;
}

// MSan's fork() takes two million locks, which only other threads could be holding.
pid_t sanitizers_fork(void) { return bare_fork ? bare_fork() : fork(); }

void sanitizers_enter_target(void) {
  if (start_checking)
    start_checking();
  if (unpoison_arguments)
    unpoison_arguments(MOST_ARGUMENTS);
}

void sanitizers_leave_target(void) {
  if (stop_checking)
    stop_checking();
}

void sanitizers_check_leaks(struct kraken_watch *watch) {
  if (!find_leaks)
    return;
  watch->setting_up = true;
  if (find_leaks())
    abort();
  watch->setting_up = false;
}

int sanitizers_run_harness(const struct kraken_harness *harness, struct bytes input,
                           struct kraken_watch *watch) {
  long before = blocks;
  sanitizers_enter_target();
  int result = harness->run(input.data, input.size);
  sanitizers_leave_target();
  // The search takes milliseconds, so it is made only if the run kept something.
  if (blocks > before)
    sanitizers_check_leaks(watch);
  return result;
}
