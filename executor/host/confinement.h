// Keeps a target from doing harm by accident. It needs no privileges, and uses what the kernel has.
#pragma once

#include "protocol.h"

#include <stdbool.h>
#include <stddef.h>

enum { MOST_PATHS = 256 };

struct paths {
  size_t count;
  const char *items[MOST_PATHS];
};

struct confinement {
  bool is_off, has_network;
  struct paths writable;         // besides the scratch folder
  struct paths hidden, readable; // real paths; the second may lie within the first
};

// Returns the kraken_protections that `confine` will give.
uint32_t confinement_protections(const struct confinement *confinement);

// For the calling process and all that it starts, for good.
bool confine(const struct confinement *confinement, const char *scratch);

// ---- files.c ----

enum { LANDLOCK_WITH_REFER = 2, LANDLOCK_WITH_TRUNCATE = 3, LANDLOCK_WITH_SCOPES = 6 };

int landlock_version(void); // 0 if there is none
bool confine_files(const struct confinement *confinement, const char *scratch);

// ---- calls.c ----

bool seccomp_is_available(void);
bool confine_calls(const struct confinement *confinement);
