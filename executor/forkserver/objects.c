// This file asks the loader about its objects, and reads their build ids.
#include "forkserver/objects.h"

#include "engine/bytes.h"

#include <unistd.h>

// A query asks the loader for the object that holds an address.
struct object_query {
  uintptr_t address;
  struct object *object;
};

static int visit(struct dl_phdr_info *info, size_t size, void *argument) {
  const struct object_query *query = argument;
  for (int i = 0; i < info->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
    if (segment->p_type == PT_LOAD &&
        query->address - (info->dlpi_addr + segment->p_vaddr) < segment->p_memsz) {
      *query->object =
          (struct object){info->dlpi_addr, info->dlpi_name, info->dlpi_phdr, info->dlpi_phnum};
      return 1;
    }
  }
  return 0;
}

bool object_at(uintptr_t address, struct object *object) {
  struct object_query query = {address, object};
  return dl_iterate_phdr(visit, &query);
}

void object_path(const struct object *object, char path[KRAKEN_PATH_BYTES]) {
  ssize_t size = 0;
  if (object->name[0]) {
    for (; size < KRAKEN_PATH_BYTES - 1 && object->name[size]; size++)
      path[size] = object->name[size];
  } else {
    size = readlink("/proc/self/exe", path, KRAKEN_PATH_BYTES - 1);
  }
  path[size < 0 ? 0 : size] = 0;
}

static struct bytes find_build_id(const uint8_t *notes, size_t size) {
  for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= size;) {
    const ElfW(Nhdr) *note = (const ElfW(Nhdr) *)(notes + at);
    const uint8_t *name = (const uint8_t *)(note + 1);
    const uint8_t *contents = name + ((note->n_namesz + 3) & ~3U);
    if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == 4 && bytes_equal(name, "GNU", 4))
      return (struct bytes){contents, note->n_descsz};
    at = (size_t)(contents - notes) + ((note->n_descsz + 3) & ~3U);
  }
  return (struct bytes){0};
}

void object_id(const struct object *object, uint8_t id[KRAKEN_ID_BYTES]) {
  for (int i = 0; i < object->segment_count; i++) {
    const ElfW(Phdr) *segment = &object->segments[i];
    if (segment->p_type != PT_NOTE)
      continue;
    struct bytes found =
        find_build_id((const uint8_t *)(object->bias + segment->p_vaddr), segment->p_memsz);
    if (found.size) {
      bytes_move(id, found.data, min_u32(found.size, KRAKEN_ID_BYTES));
      return;
    }
  }
  char path[KRAKEN_PATH_BYTES] = {0};
  object_path(object, path);
  store_integer(id, bytes_hash((const uint8_t *)path, sizeof path), sizeof(uint64_t), true);
}

bool object_may_be_users(const char *path) {
  const char *name = path;
  for (const char *at = path; *at; at++)
    name = *at == '/' ? at + 1 : name;
  return !bytes_equal(name, KRAKEN_OWN_FILES, sizeof KRAKEN_OWN_FILES - 1) &&
         !bytes_equal(name, "linux-vdso", 10) && !bytes_equal(path, "/lib", 4) &&
         !bytes_equal(path, "/usr/lib", 8);
}
