// This file looks up the process's ELF objects. It never allocates, so a dying run can call it.
#pragma once

#include "protocol.h"

#include <link.h>
#include <stdbool.h>

// An object is a loaded executable or library, whether or not it is instrumented.
struct object {
  uintptr_t bias; // what the loader added to the file's addresses
  const char *name;
  const ElfW(Phdr) * segments;
  int segment_count;
};

// This finds the object that holds an address, and returns whether there is one.
bool object_at(uintptr_t address, struct object *object);

// This gives the path of the object's file.
void object_path(const struct object *object, char path[KRAKEN_PATH_BYTES]);

// This gives the build id, or a hash of the path for an object that was linked without one.
void object_id(const struct object *object, uint8_t id[KRAKEN_ID_BYTES]);

// This returns false for the system's libraries and Kraken's own. The executable's path may be
// empty.
bool object_may_be_users(const char *path);
