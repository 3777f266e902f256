// This file saves a fresh child's private memory, and puts back the pages that runs have written.
//
// After a fork, a private page that this process alone maps is one that it has written, and
// /proc/self/pagemap says which those are. It is read only after a run that had a page fault.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// An area is one private, writable mapping of the process.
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
  uint32_t area_count;
  size_t pages, dirty_count;
  long faults; // of the process, when the dirty pages were last listed
  uint64_t restores, waste;
  uint8_t *copy;
  bool *listed;
  struct dirty_page *dirty;
  struct area areas[1024];
  uint64_t entries[4096];
  char maps[1 << 19];
};

// This saves the process's memory, and returns false if this kernel or process does not allow it.
// `snapshot` and the caller's stack must be in shared memory. `pagemap` is the descriptor to use.
bool snapshot_take(struct snapshot *snapshot, int pagemap);

// This restores the dirty pages. It returns false if a new child would be cheaper from now on, or
// if the pages cannot be listed.
bool snapshot_restore(struct snapshot *snapshot);

// This returns how many page faults the process has had.
long snapshot_count_faults(void);
