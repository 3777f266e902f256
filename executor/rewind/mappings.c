// This file undoes what a run does to the heap's end and to memory mappings.
#include "engine/bytes.h"
#include "forkserver/kernel.h"
#include "rewind/snapshot.h"
#include "rewind/undo.h"
#include "runtime/abi.h"

#include <sys/mman.h>

enum {
  // Faulting these in at once spares a search for dirty pages after every run.
  SMALL_MAPPING = 1 << 16,
  MOST_ZEROED = 1 << 20, // beyond this, pages are dropped instead
  MOST_KEPT_HEAP = 64 << 20,
};

void mappings_begin(struct mappings *mappings, const struct snapshot *snapshot) {
  mappings->snapshot = snapshot;
  mappings->first_break = mappings->current_break = (uintptr_t)KERNEL(brk, 0);
  mappings->mapped_end = page_end(mappings->first_break);
  mappings->count = 0;
  mappings->own_faults = 0;
}

// The heap's growth is not in the snapshot. It is cleared as the run comes to it.
static uintptr_t move_break(struct mappings *mappings, uintptr_t wanted) {
  if (wanted < mappings->first_break)
    return mappings->current_break; // a query; and malloc copes with a refusal to shrink
  uintptr_t from = page_end(mappings->current_break), to = page_end(wanted);
  uintptr_t used_end = to < mappings->mapped_end ? to : mappings->mapped_end;
  if (to > mappings->mapped_end) {
    if ((uintptr_t)KERNEL(brk, to) != to)
      return mappings->current_break;
    mappings->mapped_end = to;
  }
  if (from + MOST_ZEROED < used_end) {
    KERNEL(madvise, from, used_end - from, MADV_DONTNEED);
  } else if (from < used_end) {
    size_t size = used_end - from;
    __asm__ volatile("rep stosb" : "+D"(from), "+c"(size) : "a"(0) : "memory");
  }
  return mappings->current_break = wanted;
}

static struct range *holder_of(struct mappings *mappings, long start, long size) {
  for (struct range *one = mappings->items + mappings->count; one-- > mappings->items;)
    if (one->start <= (uintptr_t)start && (uintptr_t)start < one->end &&
        (uintptr_t)size <= one->end - (uintptr_t)start)
      return one;
  return NULL;
}

static void add(struct mappings *mappings, long start, long size) {
  if (start >= 0)
    mappings->items[mappings->count++] =
        (struct range){(uintptr_t)start, page_end((uintptr_t)(start + size))};
}

// A mapping with a hole stays listed whole; only the run's own can come to lie there.
static void remove_if_whole(struct mappings *mappings, struct range *one, long start, long size) {
  if (one->start != (uintptr_t)start || one->end != page_end((uintptr_t)(start + size)))
    return;
  shadow_clear(mappings->snapshot, *one); // the program may have poisoned it
  *one = mappings->items[--mappings->count];
}

static bool map(struct mappings *mappings, struct call *call) {
  long *arguments = call->arguments;
  if (arguments[3] & MAP_FIXED)
    return holder_of(mappings, arguments[0], arguments[1]) && (call_execute(call), true);
  bool small = arguments[1] <= SMALL_MAPPING && arguments[2] != PROT_NONE;
  long faults = small ? snapshot_count_faults() : 0;
  arguments[3] |= small ? MAP_POPULATE : 0;
  add(mappings, call_execute(call), arguments[1]);
  mappings->own_faults += small ? snapshot_count_faults() - faults : 0;
  return true;
}

static bool remap(struct mappings *mappings, struct call *call) {
  const long *arguments = call->arguments;
  struct range *old = holder_of(mappings, arguments[0], arguments[1]);
  if (arguments[3] & MREMAP_FIXED) // a plug-in's counters are shared this way
    return (old || !arguments[1]) && holder_of(mappings, arguments[4], arguments[2]) &&
           (call_execute(call), true);
  if (old && call_execute(call) >= 0) {
    remove_if_whole(mappings, old, arguments[0], arguments[1]);
    add(mappings, call->result, arguments[2]);
  }
  return old;
}

bool mappings_perform(struct mappings *mappings, struct call *call) {
  const long *arguments = call->arguments;
  bool has_room = mappings->count < COUNT_OF(mappings->items);
  struct range *holder = NULL;
  switch (call->number) {
  case SYS_brk:
    call->result = (long)move_break(mappings, (uintptr_t)arguments[0]);
    return true;
  case SYS_mmap:
    return has_room && map(mappings, call);
  case SYS_mremap:
    return has_room && remap(mappings, call);
  case SYS_munmap:
  case SYS_mprotect:
  case SYS_madvise:
    holder = holder_of(mappings, arguments[0], arguments[1]);
    if (holder && call_execute(call) == 0 && call->number == SYS_munmap)
      remove_if_whole(mappings, holder, arguments[0], arguments[1]);
    return holder;
  default:
    return false;
  }
}

void mappings_undo(struct mappings *mappings) {
  while (mappings->count) {
    struct range one = mappings->items[--mappings->count];
    KERNEL(munmap, one.start, one.end - one.start);
    shadow_clear(mappings->snapshot, one);
  }
  shadow_clear(mappings->snapshot,
               (struct range){page_end(mappings->first_break), mappings->mapped_end});
  mappings->current_break = mappings->first_break;
  if (mappings->mapped_end - mappings->first_break > MOST_KEPT_HEAP)
    mappings->mapped_end = (uintptr_t)KERNEL(brk, page_end(mappings->first_break));
}
