// The ELF objects that are loaded in this process. Nothing here allocates, so a dying run can ask.
#pragma once

#include "protocol.h"

#include <link.h>
#include <stdbool.h>

struct object {
  uintptr_t bias; // what the loader added to the file's addresses
  const char *name;
  const ElfW(Phdr) * segments;
  int segment_count;
};

bool object_at(uintptr_t address, struct object *object);
void object_path(const struct object *object, char path[KRAKEN_PATH_BYTES]);

// The build id; or, for an object that was linked without one, a hash of its path.
void object_id(const struct object *object, uint8_t id[KRAKEN_ID_BYTES]);

// False for the system's libraries and for Kraken's own. The executable's path may be empty.
bool object_may_be_users(const char *path);
