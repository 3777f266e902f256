// This file reads the sections and symbols of a loaded object, which only its file has.
#pragma once

#include "forkserver/objects.h"

// This is an object's file, mapped into memory.
struct elf_file {
  const uint8_t *data;
  size_t size;
  uintptr_t bias;
  const ElfW(Shdr) * sections;
  uint32_t section_count;
};

// This is where a section or a symbol lies in memory. It is empty if the file has no such thing.
struct extent {
  uint8_t *start;
  size_t size;
};

// This maps an object's file. One that cannot be read is left without sections.
struct elf_file elf_open(const struct object *object);

// This does the same for the executable.
struct elf_file elf_open_executable(void);

// This unmaps the file.
void elf_close(struct elf_file *file);

// This finds a section by its name.
struct extent elf_section(const struct elf_file *file, const char *name);

// This finds a symbol that the file defines, whether or not it exports it.
struct extent elf_symbol(const struct elf_file *file, const char *name);
