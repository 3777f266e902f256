// This file redirects libFuzzer's functions to the engine, and runs the program's harness.
#include "engine/bytes.h"
#include "forkserver/elf_file.h"
#include "libfuzzer/libfuzzer.h"
#include "preload/preload.h"

#include <dlfcn.h>

// This is fuzzer::FuzzerDriver, which both libFuzzer's main() and LLVMFuzzerRunDriver() call.
#define DRIVER "_ZN6fuzzer12FuzzerDriverEPiPPPcPFiPKhmE"

// ---- The harness ----

static struct kraken_harness harness;
static int (*test)(const uint8_t *data, size_t size);
static int (*set_up)(int *count, char ***words);
static void (*unpoison)(const volatile void *data, size_t size); // MSan's
static int *argument_count;
static char ***arguments;

static void initialise(void) { set_up(argument_count, arguments); }

// The harness gets a heap copy of exactly the input's size, so that a sanitizer sees over-reads.
static int run(const uint8_t *data, size_t size) {
  uint8_t *copy = malloc(size);
  if (!copy)
    return test(data, size);
  bytes_move(copy, data, size);
  if (unpoison)
    unpoison(copy, size);
  int result = test(copy, size);
  free(copy);
  return result;
}

static size_t mutate(uint8_t *data, size_t size, size_t capacity) {
  size = libfuzzer_hooks->mutate(libfuzzer_hooks->context, data, size, capacity);
  if (unpoison)
    unpoison(data, size);
  return size;
}

static int drive(int *count, char ***words, int (*callback)(const uint8_t *, size_t)) {
  test = callback, argument_count = count, arguments = words;
  harness.run = run;
  harness.initialise = set_up ? initialise : NULL;
  libfuzzer_hooks->serve(libfuzzer_hooks->context, &harness);
  return EXIT_FAILURE;
}

// ---- Redirecting functions ----

enum { RETURN = 0xc3, JUMP_BYTES = 12, GATE_BYTES = 14 };

// A function that is too short for the code is a jump to a twin of its own, and is left as it is.
static void overwrite(struct extent function, const uint8_t *code, size_t size) {
  if (function.size < size)
    return;
  uintptr_t offset = (uintptr_t)function.start % KRAKEN_PAGE;
  if (mprotect(function.start - offset, offset + size, PROT_READ | PROT_WRITE | PROT_EXEC) < 0)
    server_fail("cannot redirect libFuzzer's functions");
  bytes_move(function.start, code, size);
  mprotect(function.start - offset, offset + size, PROT_READ | PROT_EXEC);
}

// With `is_gated`, an untraced run returns at once, which spares it the far jump.
static void redirect(struct extent function, void *ours, bool is_gated) {
  uint8_t code[GATE_BYTES + JUMP_BYTES] = {
      0xa0,        [9] = 0x84, 0xc0, // mov al, [libfuzzer_gate]; test al, al
      0x75,        0x01,             // jnz over the next instruction
      RETURN,                        //
      0x48,        0xb8,             // mov rax, ours
      [24] = 0xff, 0xe0,             // jmp rax
  };
  store_integer(code + 1, (uintptr_t)&libfuzzer_gate, sizeof(uintptr_t), false);
  store_integer(code + GATE_BYTES + 2, (uintptr_t)ours, sizeof(uintptr_t), false);
  if (is_gated && function.size >= sizeof code)
    overwrite(function, code, sizeof code);
  else
    overwrite(function, code + GATE_BYTES, JUMP_BYTES);
}

// A compiler may have merged two of these. The later row then wins, and claims no constant.
static const struct {
  const char *name;
  void *ours;
} comparisons[] = {
#define X(name, type, flags) {"__sanitizer_cov_trace_" #name, libfuzzer_##name},
    LIBFUZZER_COMPARISONS(X)
#undef X
        {"__sanitizer_cov_trace_switch", libfuzzer_switch},
    {"__sanitizer_weak_hook_memcmp", libfuzzer_memcmp},
    {"__sanitizer_weak_hook_strncmp", libfuzzer_strncmp},
    {"__sanitizer_weak_hook_strncasecmp", libfuzzer_strncmp},
    {"__sanitizer_weak_hook_strcmp", libfuzzer_strcmp},
    {"__sanitizer_weak_hook_strcasecmp", libfuzzer_strcmp},
    {"__sanitizer_weak_hook_strstr", libfuzzer_strstr},
    {"__sanitizer_weak_hook_strcasestr", libfuzzer_strstr},
    {"__sanitizer_weak_hook_memmem", libfuzzer_memmem},
};

static const char *const unused_callbacks[] = {
    "__sanitizer_cov_trace_pc_indir",
    "__sanitizer_cov_trace_div4",
    "__sanitizer_cov_trace_div8",
    "__sanitizer_cov_trace_gep",
};

static void redirect_all(const struct elf_file *file) {
  redirect(elf_symbol(file, DRIVER), drive, false);
  redirect(elf_symbol(file, "LLVMFuzzerMutate"), mutate, false);
  // A library that is opened later calls this.
  redirect(elf_symbol(file, "__sanitizer_cov_pcs_init"), libfuzzer_add_modules, false);
  for (uint32_t i = 0; i < COUNT_OF(comparisons); i++)
    redirect(elf_symbol(file, comparisons[i].name), comparisons[i].ours, true);
  for (uint32_t i = 0; i < COUNT_OF(unused_callbacks); i++)
    overwrite(elf_symbol(file, unused_callbacks[i]), &(uint8_t){RETURN}, 1);
}

// The function may also be in one of the program's libraries.
static void *find_optional(const struct elf_file *file, const char *name) {
  void *own = elf_symbol(file, name).start;
  return own ? own : dlsym(RTLD_DEFAULT, name);
}

void libfuzzer_take_over(void) {
  // A program that our compilers built has removed the variable by now.
  if (!getenv(KRAKEN_ENGINE_VARIABLE))
    return;
  struct elf_file file = elf_open_executable();
  if (elf_symbol(&file, DRIVER).start) {
    unsetenv(KRAKEN_ENGINE_VARIABLE);
    libfuzzer_hooks = kraken_attach(KRAKEN_ABI);
    libfuzzer_add_modules();
    preload_collect_reports(attached_server());
    set_up = find_optional(&file, "LLVMFuzzerInitialize");
    harness.mutate = find_optional(&file, "LLVMFuzzerCustomMutator");
    harness.cross_over = find_optional(&file, "LLVMFuzzerCustomCrossOver");
    unpoison = dlsym(RTLD_DEFAULT, "__msan_unpoison");
    dlerror();
    redirect_all(&file);
  }
  elf_close(&file);
}
