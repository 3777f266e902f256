// This file saves a fresh child's private memory, and puts back the pages that runs have written.
//
// After a fork, a private page that this process alone maps is one that it has written, and
// /proc/self/pagemap says which those are. It is read only after a run that had a page fault.
//
// AddressSanitizer's shadow memory is far too large to search. The snapshot holds only the shadow
// of the memory that it holds.
#pragma once

#include "runtime/abi.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A range holds the addresses from `start` to just before `end`.
struct range {
  uintptr_t start, end;
};

// An area is one private, writable mapping of the process, or a part of the shadow.
struct area {
  uint8_t *start;
  size_t pages;
  size_t first; // its first page's place in the copy
  bool is_file;
};

// A dirty page is one that some run has written. It is restored after every run.
struct dirty_page {
  uint8_t *page;
  const uint8_t *copy;
};

// The snapshot holds a copy of the areas, and the list of dirty pages.
struct snapshot {
  int pagemap;
  uintptr_t shadow_offset; // the address of the shadow of address 0, or 0 if there is no shadow
  uint32_t area_count, reserve_count;
  size_t pages, most_pages, dirty_count;
  long faults; // of the process, when the dirty pages were last listed
  uint64_t restores, waste;
  uint8_t *copy;
  bool *listed;
  struct dirty_page *dirty;
  struct area areas[4096];
  struct range reserves[512]; // the inaccessible mappings, if there is a shadow
  uint64_t entries[4096];
  char maps[1 << 19];
};

// This rounds an address up to the start of a page.
static inline uintptr_t page_end(uintptr_t address) {
  return (address + KRAKEN_PAGE - 1) & -KRAKEN_PAGE;
}

// This saves the process's memory, and returns false if this kernel or process does not allow it.
// `snapshot` and the caller's stack must be in shared memory. `pagemap` is the descriptor to use.
bool snapshot_take(struct snapshot *snapshot, int pagemap);

// This restores the dirty pages. It returns false if a new child would be cheaper from now on, or
// if the pages cannot be listed.
bool snapshot_restore(struct snapshot *snapshot);

// This adds the shadow of some memory, if there is a shadow. What is added after the snapshot was
// taken must still be zeros. It returns false if the snapshot is full.
bool snapshot_add_shadow(struct snapshot *snapshot, struct range memory);

// This maps new pages and adds them to the snapshot. A rewind fills them with zeros, and their
// shadow with the byte `shadow`. It returns false if the snapshot is full or the kernel refuses.
bool snapshot_add_zeros(struct snapshot *snapshot, struct range range, uint8_t shadow);

// This finds the first part of a range that the snapshot does not hold, if there is one.
bool snapshot_find_gap(const struct snapshot *snapshot, struct range range, struct range *gap);

// This returns whether the snapshot holds any part of a range.
bool snapshot_overlaps(const struct snapshot *snapshot, struct range range);

// This returns whether a range lies in one of the reserves.
bool snapshot_is_reserved(const struct snapshot *snapshot, struct range range);

// One byte of the shadow describes eight bytes of memory.
static inline struct range snapshot_shadow_of(const struct snapshot *snapshot,
                                              struct range memory) {
  return (struct range){memory.start / 8 + snapshot->shadow_offset,
                        memory.end / 8 + snapshot->shadow_offset};
}

// This returns whether an address is in the shadow of a program's 47 bits of address space.
static inline bool snapshot_is_shadow(const struct snapshot *snapshot, uintptr_t address) {
  return snapshot->shadow_offset && address - snapshot->shadow_offset < (UINT64_C(1) << 47) / 8;
}

// This returns how many page faults the process has had.
long snapshot_count_faults(void);
