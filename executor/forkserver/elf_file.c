// This file looks up names in an ELF file. The loader ignores sections, so they may be damaged.
#include "forkserver/elf_file.h"

#include "engine/bytes.h"
#include "forkserver/kernel.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

static bool is_within(const struct elf_file *file, uint64_t offset, uint64_t size) {
  return offset <= file->size && size <= file->size - offset;
}

struct elf_file elf_open(const struct object *object) {
  long descriptor = KERNEL(open, *object->name ? object->name : "/proc/self/exe", O_RDONLY);
  if (descriptor < 0)
    return (struct elf_file){0};
  long size = KERNEL(lseek, descriptor, 0, SEEK_END);
  long memory = KERNEL(mmap, 0, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  KERNEL(close, descriptor);
  if (memory < 0)
    return (struct elf_file){0};
  struct elf_file file = {.data = (uint8_t *)memory, .size = (size_t)size, .bias = object->bias};
  const ElfW(Ehdr) *header = (const ElfW(Ehdr) *)file.data;
  if (is_within(&file, header->e_shoff, header->e_shnum * sizeof(ElfW(Shdr)))) {
    file.sections = (const ElfW(Shdr) *)(file.data + header->e_shoff);
    file.section_count = header->e_shnum;
  }
  return file;
}

struct elf_file elf_open_executable(void) {
  struct object object;
  return object_at(getauxval(AT_ENTRY), &object) ? elf_open(&object) : (struct elf_file){0};
}

void elf_close(struct elf_file *file) {
  if (file->data)
    KERNEL(munmap, file->data, file->size);
}

// `name` includes its NUL.
static bool has_name(const struct elf_file *file, uint32_t table, uint32_t at, struct bytes name) {
  if (table >= file->section_count)
    return false;
  uint64_t offset = file->sections[table].sh_offset + at;
  return is_within(file, offset, name.size) &&
         bytes_equal(file->data + offset, name.data, name.size);
}

static struct bytes with_nul(const char *name) {
  return (struct bytes){(const uint8_t *)name, bytes_of_string(name).size + 1};
}

struct extent elf_section(const struct elf_file *file, const char *name) {
  struct bytes wanted = with_nul(name);
  for (uint32_t i = 0; i < file->section_count; i++) {
    const ElfW(Shdr) *section = &file->sections[i];
    if (has_name(file, ((const ElfW(Ehdr) *)file->data)->e_shstrndx, section->sh_name, wanted))
      return (struct extent){(uint8_t *)(file->bias + section->sh_addr), section->sh_size};
  }
  return (struct extent){0};
}

struct extent elf_symbol(const struct elf_file *file, const char *name) {
  struct bytes wanted = with_nul(name);
  for (uint32_t i = 0; i < file->section_count; i++) {
    const ElfW(Shdr) *table = &file->sections[i];
    if ((table->sh_type != SHT_SYMTAB && table->sh_type != SHT_DYNSYM) ||
        !is_within(file, table->sh_offset, table->sh_size))
      continue;
    const ElfW(Sym) *symbol = (const ElfW(Sym) *)(file->data + table->sh_offset);
    for (size_t left = table->sh_size / sizeof *symbol; left--; symbol++)
      if (symbol->st_shndx != SHN_UNDEF && has_name(file, table->sh_link, symbol->st_name, wanted))
        return (struct extent){(uint8_t *)(file->bias + symbol->st_value), symbol->st_size};
  }
  return (struct extent){0};
}
