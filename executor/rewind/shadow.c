// This file undoes what AddressSanitizer's allocator does to its own memory and to the shadow.
//
// The allocator reserves terabytes of address space, and maps pieces of that as it needs them.
// Those pieces stay mapped from run to run, and join the snapshot as pages of zeros. Their shadow
// is poisoned, so that a stray access which would have faulted in a fork is still caught.
#include "rewind/snapshot.h"
#include "rewind/undo.h"
#include "runtime/abi.h"

#include <sys/mman.h>

enum {
  MOST_ZEROED = 1 << 16, // beyond this, pages are dropped instead
  HEAP_REDZONE = 0xfa,   // the shadow of heap memory that is in no block
};

static void fill(struct range range, uint8_t byte) {
  size_t size = range.end - range.start;
  __asm__ volatile("rep stosb" : "+D"(range.start), "+c"(size) : "a"(byte) : "memory");
}

// The snapshot would not notice that one of its pages has been dropped, so those are written.
static void clear(const struct snapshot *snapshot, struct range range) {
  struct range pages = {page_end(range.start), range.end & -KRAKEN_PAGE};
  if (range.end - range.start <= MOST_ZEROED || snapshot_overlaps(snapshot, pages)) {
    fill(range, 0);
    return;
  }
  fill((struct range){range.start, pages.start}, 0);
  KERNEL(madvise, pages.start, pages.end - pages.start, MADV_DONTNEED);
  fill((struct range){pages.end, range.end}, 0);
}

void shadow_clear(const struct snapshot *snapshot, struct range memory) {
  if (snapshot->shadow_offset)
    clear(snapshot, snapshot_shadow_of(snapshot, memory));
}

static bool keep_mapped(struct snapshot *snapshot, struct range range) {
  for (struct range gap = {0}; snapshot_find_gap(snapshot, range, &gap);)
    if (!snapshot_add_zeros(snapshot, gap, HEAP_REDZONE))
      return false;
  return true;
}

// Memory of the snapshot cannot be unmapped, so it is poisoned for the rest of the run instead.
static bool retire(const struct snapshot *snapshot, struct range range) {
  struct range gap = {0}, shadow = snapshot_shadow_of(snapshot, range);
  if (snapshot_find_gap(snapshot, range, &gap) || snapshot_is_shadow(snapshot, range.start))
    return false;
  fill(shadow, HEAP_REDZONE);
  return true;
}

bool shadow_perform(struct snapshot *snapshot, struct range runtime, struct call *call) {
  // The sanitizer makes its own system calls. The program's go through the C library.
  if (call->instruction < runtime.start || call->instruction >= runtime.end)
    return false;
  const long *arguments = call->arguments;
  struct range range = {(uintptr_t)arguments[0],
                        page_end((uintptr_t)(arguments[0] + arguments[1]))};
  bool maps_zeros = call->number == SYS_mmap && arguments[2] == (PROT_READ | PROT_WRITE) &&
                    (arguments[3] & ~MAP_NORESERVE) == (MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED);
  call->result = maps_zeros ? arguments[0] : 0;
  if (call->number == SYS_munmap)
    return retire(snapshot, range);
  if (!maps_zeros && call->number != SYS_madvise)
    return false;
  if (snapshot_is_shadow(snapshot, range.start)) {
    if (maps_zeros || arguments[2] == MADV_DONTNEED)
      clear(snapshot, range);
    return true;
  }
  if (maps_zeros)
    return snapshot_is_reserved(snapshot, range) && keep_mapped(snapshot, range);
  // The allocator offers its free pages to the kernel, and does not mind what they hold afterwards.
  return snapshot_overlaps(snapshot, range);
}
