// This program is built with AddressSanitizer, and does one thing for each byte of its input. A
// lower-case letter is harmless, but leaves poison or allocator state behind. An upper-case letter
// is a planted bug. Every run first looks for what earlier ones left, and exits if it finds any.
#include "harness.h"

#include <sanitizer/asan_interface.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>

#define FAR_AWAY ((uint8_t *)0x300000000000)
#define EXPECT(condition) ((condition) ? (void)0 : exit(__LINE__))

enum { SMALL = 24, MEDIUM = 40000, LARGE = 1 << 20, ARENA = 1 << 20, STRAY = 1 << 20 };

static uint8_t global[100], pool[256];
static uint8_t *early, *early_large; // They are allocated before the snapshot is taken.
static uint8_t *volatile escaped;
static sigjmp_buf landing;

__attribute__((constructor)) static void allocate_early(void) {
  early = malloc(SMALL), early_large = malloc(LARGE);
}

NOINLINE static uint8_t *fill(volatile uint8_t *bytes, size_t size) {
  return escaped = memset((uint8_t *)bytes, 'x', size);
}

static uint8_t *allocate(size_t size) { return fill(malloc(size), size); }

static uint8_t *freed(size_t size) {
  free(allocate(size));
  return escaped;
}

static uint8_t *map_arena(void) {
  return mmap(FAR_AWAY, ARENA, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

// ---- Harmless things ----

static void free_blocks(void) { freed(SMALL), freed(MEDIUM), freed(LARGE), free(early); }
static void keep_blocks(void) { allocate(SMALL), allocate(MEDIUM), allocate(LARGE); }
static void poison_global(void) { ASAN_POISON_MEMORY_REGION(pool, sizeof pool); }
static void poison_mapping(void) { ASAN_POISON_MEMORY_REGION(map_arena(), ARENA); }
static void poison_and_unmap(void) { poison_mapping(), munmap(FAR_AWAY, ARENA); }
static void poison_break(void) { ASAN_POISON_MEMORY_REGION(sbrk(ARENA), ARENA); }

static void grow_heap(void) {
  for (int i = 0; i < 50; i++)
    escaped = malloc(MEDIUM);
}

static void overflow_quarantine(void) {
  free(early_large);
  for (int i = 0; i < 24; i++)
    free(escaped = malloc(LARGE));
}

// A frame that is too large for the fake stack has its redzones on the real one.
NOINLINE static void leave_frame(void (*leave)(int)) {
  uint8_t frame[70000];
  fill(frame, 1);
  leave(0);
}

// The sanitizer cannot tell that this does not return, and so leaves the stack poisoned.
static void vanish(int status) { __asm__ volatile("syscall" : : "a"(231), "D"(status)); }
static void jump(int unused) { siglongjmp(landing, 1); }
static void vanish_in_frame(int unused) { leave_frame(vanish); }
static void jump_from_frame(int unused) { leave_frame(jump); }
static void exit_in_frame(void) { leave_frame(vanish); }

NOINLINE static void use_stack(int unused) {
  uint8_t frame[100000];
  fill(frame, sizeof frame);
}

static void call_as_handler(void (*handler)(int)) {
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
  sigset_t set;
  sigemptyset(&set), sigaddset(&set, SIGALRM), sigprocmask(SIG_BLOCK, &set, NULL);
  ualarm(1, 0); // A rewound run cannot call raise().
  usleep(200);
  sigprocmask(SIG_UNBLOCK, &set, NULL);
}

static void use_signal_stack(void) { call_as_handler(use_stack); }
static void exit_in_handler(void) { call_as_handler(vanish_in_frame); }

static void jump_from_handler(void) {
  if (!sigsetjmp(landing, 1))
    call_as_handler(jump_from_frame);
  use_signal_stack();
}

// ---- Bugs ----

static void heap_overflow(void) { sink = allocate(SMALL)[SMALL]; }
static void early_overflow(void) { sink = early[SMALL]; }
static void medium_overflow(void) { sink = allocate(MEDIUM)[MEDIUM]; }
static void large_overflow(void) { sink = allocate(LARGE)[LARGE]; }
static void stray_read(void) { sink = allocate(MEDIUM)[STRAY]; } // where grow_heap() has been
static void use_after_free(void) { sink = *freed(SMALL); }
static void large_use_after_free(void) { sink = *freed(LARGE); }
static void use_after_unmap(void) { overflow_quarantine(), sink = *early_large; }
static void double_free(void) { free(freed(SMALL)); }
static void global_overflow(void) { fill(global, 1), sink = escaped[sizeof global]; }

NOINLINE static void stack_overflow(void) {
  uint8_t local[SMALL];
  sink = fill(local, 1)[sizeof local];
}

NOINLINE static void leak_local(void) {
  uint8_t local[1500];
  fill(local, 1);
}

static void use_after_return(void) { leak_local(), sink = *escaped; }

// These frames are of the same size as leak_local()'s, and use up a small fake stack.
NOINLINE static void descend(int depth) {
  uint8_t local[1500];
  fill(local, 1);
  depth ? descend(depth - 1) : use_after_return();
  fill(local, 1);
}

static void deep_use_after_return(void) { descend(100); }

static void (*const actions[256])(void) = {
    ['f'] = free_blocks,
    ['k'] = keep_blocks,
    ['g'] = poison_global,
    ['m'] = poison_mapping,
    ['u'] = poison_and_unmap,
    ['b'] = poison_break,
    ['h'] = grow_heap,
    ['q'] = overflow_quarantine,
    ['e'] = exit_in_frame,
    ['s'] = use_signal_stack,
    ['x'] = exit_in_handler,
    ['j'] = jump_from_handler,
    ['H'] = heap_overflow,
    ['E'] = early_overflow,
    ['M'] = medium_overflow,
    ['L'] = large_overflow,
    ['W'] = stray_read,
    ['F'] = use_after_free,
    ['U'] = large_use_after_free,
    ['Q'] = use_after_unmap,
    ['D'] = double_free,
    ['G'] = global_overflow,
    ['S'] = stack_overflow,
    ['R'] = use_after_return,
    ['N'] = deep_use_after_return,
};

static bool is_clean(void *start, size_t size) { return !__asan_region_is_poisoned(start, size); }

static void inspect(void) {
  EXPECT(is_clean(pool, sizeof pool) && is_clean(early, SMALL) && is_clean(early_large, LARGE));
  EXPECT(is_clean(FAR_AWAY, ARENA) && is_clean(sbrk(0), ARENA));
  EXPECT(is_clean((uint8_t *)__builtin_frame_address(0) - 200000, 190000));
  uint8_t *block = calloc(1, MEDIUM);
  EXPECT(block[0] == 0 && block[MEDIUM - 1] == 0);
}

int main(void) {
  inspect();
  for (int letter; (letter = getchar()) != EOF;)
    if (actions[letter])
      actions[letter]();
  return 0;
}
