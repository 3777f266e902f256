// This file lists and removes files in the scratch folder. It neither allocates nor goes through
// the C library, since a rewound process calls it.
#include "forkserver/leftovers.h"

#include "engine/bytes.h"
#include "forkserver/kernel.h"
#include "protocol.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

enum { DEEPEST_FOLDER = 16 }; // the host removes what lies deeper, once that takes up room

// This describes the scratch folder as it was before the first run.
static struct {
  char path[KRAKEN_PATH_BYTES];
  bool size_counts_entries; // as it does on tmpfs
  off_t clean_size;
  uint32_t kept_count;
  uint64_t kept[1024]; // hashes of names
} scratch;

typedef void visitor(long folder, const char *name, uint32_t depth);

static void visit_entries(long parent, const char *path, visitor *visit, uint32_t depth) {
  long folder = KERNEL(openat, parent, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  _Alignas(struct dirent64) char entries[1024];
  for (long size; (size = KERNEL(getdents64, folder, entries, sizeof entries)) > 0;)
    for (long at = 0; at < size; at += ((const struct dirent64 *)(entries + at))->d_reclen) {
      const char *name = ((const struct dirent64 *)(entries + at))->d_name;
      if (!bytes_equal(name, ".", 2) && !bytes_equal(name, "..", 3))
        visit(folder, name, depth);
    }
  KERNEL(close, folder);
}

static uint64_t hash_of(const char *name) {
  uint64_t hash = 0;
  for (; *name; name++)
    hash = hash_mix(hash + 1, (uint8_t)*name);
  return hash;
}

static void keep(long folder, const char *name, uint32_t depth) {
  if (scratch.kept_count < COUNT_OF(scratch.kept))
    scratch.kept[scratch.kept_count] = hash_of(name);
  scratch.kept_count++;
}

static bool is_kept(const char *name) {
  uint64_t hash = hash_of(name);
  for (uint32_t i = 0; i < scratch.kept_count; i++)
    if (scratch.kept[i] == hash)
      return true;
  return bytes_equal(name, KRAKEN_OWN_FILES, sizeof KRAKEN_OWN_FILES - 1);
}

static void remove_entry(long folder, const char *name, uint32_t depth) {
  if ((!depth && is_kept(name)) || KERNEL(unlinkat, folder, name, 0) != -EISDIR)
    return;
  if (depth < DEEPEST_FOLDER)
    visit_entries(folder, name, remove_entry, depth + 1);
  KERNEL(unlinkat, folder, name, AT_REMOVEDIR);
}

static off_t folder_size(void) {
  struct stat status = {0};
  KERNEL(stat, scratch.path, &status);
  return status.st_size;
}

void leftovers_begin(const char *input_path) {
  uint32_t last_slash = 0;
  for (uint32_t i = 0; input_path[i]; i++)
    last_slash = input_path[i] == '/' ? i : last_slash;
  bytes_move(scratch.path, input_path, last_slash);
  struct statfs system = {0};
  KERNEL(statfs, scratch.path, &system);
  scratch.size_counts_entries = system.f_type == TMPFS_MAGIC;
  scratch.clean_size = folder_size();
  visit_entries(AT_FDCWD, scratch.path, keep, 0);
}

void leftovers_remove(void) {
  bool knows_set_up = scratch.kept_count <= COUNT_OF(scratch.kept);
  if (!knows_set_up || (scratch.size_counts_entries && folder_size() == scratch.clean_size))
    return;
  visit_entries(AT_FDCWD, scratch.path, remove_entry, 0);
}
