// This file undoes what AddressSanitizer's allocator does to its own memory and to the shadow.
//
// The allocator reserves terabytes of address space, and maps pieces of that as it needs them.
// Those pieces stay mapped from run to run, and join the snapshot as pages of zeros.
#include "rewind/snapshot.h"
#include "rewind/undo.h"
#include "runtime/abi.h"

#include <sys/mman.h>

enum { MOST_ZEROED = 1 << 16 }; // beyond this, pages are dropped instead

static void write_zeros(struct range range) {
  size_t size = range.end - range.start;
  __asm__ volatile("rep stosb" : "+D"(range.start), "+c"(size) : "a"(0) : "memory");
}

// The snapshot would not notice that one of its pages has been dropped, so those are written.
static void clear(const struct snapshot *snapshot, struct range range) {
  struct range pages = {page_end(range.start), range.end & -KRAKEN_PAGE};
  if (range.end - range.start <= MOST_ZEROED || snapshot_overlaps(snapshot, pages)) {
    write_zeros(range);
    return;
  }
  write_zeros((struct range){range.start, pages.start});
  KERNEL(madvise, pages.start, pages.end - pages.start, MADV_DONTNEED);
  write_zeros((struct range){pages.end, range.end});
}

void shadow_clear(const struct snapshot *snapshot, struct range memory) {
  if (snapshot->shadow_offset)
    clear(snapshot, snapshot_shadow_of(snapshot, memory));
}

static bool keep_mapped(struct snapshot *snapshot, struct range range) {
  for (struct range gap = {0}; snapshot_find_gap(snapshot, range, &gap);)
    if (!snapshot_add_zeros(snapshot, gap) ||
        KERNEL(mmap, gap.start, gap.end - gap.start, PROT_READ | PROT_WRITE,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1) < 0)
      return false;
  return true;
}

bool shadow_perform(struct snapshot *snapshot, struct call *call) {
  const long *arguments = call->arguments;
  struct range range = {(uintptr_t)arguments[0],
                        page_end((uintptr_t)(arguments[0] + arguments[1]))};
  bool maps_zeros = call->number == SYS_mmap && arguments[2] == (PROT_READ | PROT_WRITE) &&
                    (arguments[3] & ~MAP_NORESERVE) == (MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED);
  if (!snapshot->shadow_offset || (!maps_zeros && call->number != SYS_madvise))
    return false;
  call->result = maps_zeros ? arguments[0] : 0;
  if (maps_zeros && snapshot_is_reserved(snapshot, range))
    return keep_mapped(snapshot, range);
  if (!snapshot_is_shadow(snapshot, range.start))
    return false;
  if (maps_zeros || arguments[2] == MADV_DONTNEED)
    clear(snapshot, range);
  return true;
}
