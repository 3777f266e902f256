// These Landlock rules limit the files that a target may read and write. The system's header may be
// older than its kernel, so the numbers are given here.
#include "sandbox/sandbox.h"
#include "system_calls.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
  WRITE_FILE = 1 << 1,
  READ_FILE = 1 << 2,
  READ_FOLDER = 1 << 3,
  REMOVE_AND_MAKE = 0x1ff << 4,
  MAKE_DEVICE = 1 << 6 | 1 << 11,
  REFER = 1 << 13,
  TRUNCATE = 1 << 14,
  FILE_RIGHTS = WRITE_FILE | READ_FILE | TRUNCATE,
  SCOPE_SIGNALS = 1 << 1,
  ASK_VERSION = 1,
  RULE_PATH_BENEATH = 1,
};

// This is the kernel's landlock_ruleset_attr, which lists the rights that a ruleset handles.
struct ruleset_attributes {
  uint64_t files, network, scopes;
};

// This is the kernel's landlock_path_beneath_attr, which grants rights beneath one path.
struct __attribute__((packed)) path_rule {
  uint64_t rights;
  int32_t path;
};

// This is an open ruleset, with the rights over files that it handles.
struct ruleset {
  int descriptor;
  uint64_t handled;
};

int landlock_version(void) {
  long version = syscall(SYS_landlock_create_ruleset, NULL, 0, ASK_VERSION);
  return version < 0 ? 0 : (int)version;
}

// A path that is not there needs no rule.
static void allow(struct ruleset ruleset, const char *path, uint64_t rights, int flags) {
  struct stat status;
  int file = open(path, O_PATH | O_CLOEXEC | flags);
  if (file >= 0 && fstat(file, &status) == 0 && !S_ISLNK(status.st_mode)) {
    rights &= ruleset.handled & (S_ISDIR(status.st_mode) ? UINT64_MAX : FILE_RIGHTS);
    struct path_rule rule = {rights, file};
    syscall(SYS_landlock_add_rule, ruleset.descriptor, RULE_PATH_BENEATH, &rule, 0);
  }
  if (file >= 0)
    close(file);
}

// Landlock can only allow, so to hide a path, it allows all that lies beside the way there.
static void allow_reading_around(struct ruleset ruleset, const char *path,
                                 const struct path_list *hidden) {
  size_t length = strlen(path);
  bool leads_to_one = false;
  for (size_t i = 0; i < hidden->count; i++) {
    if (strcmp(hidden->items[i], path) == 0)
      return;
    leads_to_one |= strncmp(hidden->items[i], path, length) == 0 && hidden->items[i][length] == '/';
  }
  if (!leads_to_one) {
    allow(ruleset, path, READ_FILE | READ_FOLDER, O_NOFOLLOW);
    return;
  }
  DIR *folder = opendir(length ? path : "/");
  for (const struct dirent *entry; folder && (entry = readdir(folder));) {
    char inner[PATH_MAX];
    if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
        snprintf(inner, sizeof inner, "%s/%s", path, entry->d_name) < PATH_MAX)
      allow_reading_around(ruleset, inner, hidden);
  }
  if (folder)
    closedir(folder);
}

// A target from which everything is hidden may not even list a folder that it is not given.
static bool is_isolated(const struct sandbox *sandbox) {
  for (size_t i = 0; i < sandbox->hidden.count; i++)
    if (strcmp(sandbox->hidden.items[i], "/") == 0)
      return true;
  return false;
}

bool landlock_restrict(const struct sandbox *sandbox, const char *scratch) {
  int version = landlock_version();
  if (!version)
    return true;
  struct ruleset_attributes attributes = {
      .files = WRITE_FILE | REMOVE_AND_MAKE | (sandbox->hidden.count ? READ_FILE : 0) |
               (is_isolated(sandbox) ? READ_FOLDER : 0) |
               (version >= LANDLOCK_WITH_REFER ? REFER : 0) |
               (version >= LANDLOCK_WITH_TRUNCATE ? TRUNCATE : 0),
      .scopes = version >= LANDLOCK_WITH_SCOPES ? SCOPE_SIGNALS : 0,
  };
  struct ruleset ruleset = {
      (int)syscall(SYS_landlock_create_ruleset, &attributes, sizeof attributes, 0),
      attributes.files};
  if (ruleset.descriptor < 0)
    return false;
  static const char *const sinks[] = {"/dev/null", "/dev/zero", "/dev/full"};
  for (size_t i = 0; i < sizeof sinks / sizeof *sinks; i++)
    allow(ruleset, sinks[i], FILE_RIGHTS, 0);
  allow(ruleset, scratch, ~(uint64_t)MAKE_DEVICE, 0);
  for (size_t i = 0; i < sandbox->writable.count; i++)
    allow(ruleset, sandbox->writable.items[i], ~(uint64_t)MAKE_DEVICE, 0);
  if (sandbox->hidden.count) {
    if (!is_isolated(sandbox))
      allow_reading_around(ruleset, "", &sandbox->hidden);
    for (size_t i = 0; i < sandbox->readable.count; i++)
      allow_reading_around(ruleset, sandbox->readable.items[i], &sandbox->hidden);
  }
  return syscall(SYS_landlock_restrict_self, ruleset.descriptor, 0) == 0 &&
         close(ruleset.descriptor) == 0;
}
