// The sandbox keeps a target from doing harm by accident. It needs no privileges, and uses what the
// kernel has. kraken-host enters it just before it executes the target.
#pragma once

#include "protocol.h"

#include <stdbool.h>
#include <stddef.h>

enum { MOST_PATHS = 256 };

// This is a list of files and folders.
struct path_list {
  size_t count;
  const char *items[MOST_PATHS];
};

// This says what a target is allowed.
struct sandbox {
  bool is_off, has_network;
  struct path_list writable;         // besides the scratch folder
  struct path_list hidden, readable; // real paths; the second may lie within the first
};

// This returns the kraken_protection bits that sandbox_enter will give on this kernel.
uint32_t sandbox_protections(const struct sandbox *sandbox);

// This restricts the calling process and all that it starts, for good.
bool sandbox_enter(const struct sandbox *sandbox, const char *scratch);

// ---- landlock.c ----

enum { LANDLOCK_WITH_REFER = 2, LANDLOCK_WITH_TRUNCATE = 3, LANDLOCK_WITH_SCOPES = 6 };

// This returns the kernel's version of Landlock, or 0 if it has none.
int landlock_version(void);

// This applies the rules for files. It succeeds, doing nothing, on a kernel without Landlock.
bool landlock_restrict(const struct sandbox *sandbox, const char *scratch);

// ---- seccomp.c ----

// This returns whether the kernel can filter system calls.
bool seccomp_is_available(void);

// This installs the filter. It succeeds, doing nothing, on a kernel without seccomp.
bool seccomp_restrict(const struct sandbox *sandbox);
