// Many servers look up a user or a group as they start. An isolated target may not read the
// machine's accounts, so this file then makes one up, with the name or the id that was asked for.
#include "sockets/sockets.h"

enum { NOBODY = 65534 };

static bool are_accounts_hidden(void) {
  long file = KERNEL(open, "/etc/passwd", O_RDONLY | O_CLOEXEC);
  if (file >= 0)
    KERNEL(close, file);
  return file == -EACCES;
}

static char *name_for(unsigned id) { return id ? "nobody" : "root"; }
static unsigned id_for(const char *name) { return text_equal(name, "root") ? 0 : NOBODY; }

// The caller may free the name that it has given, so the account needs a copy.
static char *copy_of(const char *name, struct text *copy) {
  if (name != copy->data) {
    copy->size = 0;
    text_add(copy, bytes_of_string(name));
  }
  return copy->data;
}

static struct passwd *made_up_user(const char *name, uid_t id) {
  static struct text copy;
  static struct passwd user;
  user = (struct passwd){copy_of(name, &copy), "x", id, id, "", "/", "/bin/sh"};
  return &user;
}

static struct group *made_up_group(const char *name, gid_t id) {
  static struct text copy;
  static char *members[1];
  static struct group group;
  group = (struct group){copy_of(name, &copy), "x", id, members};
  return &group;
}

EXPORT struct passwd *getpwuid(uid_t id) {
  return are_accounts_hidden() ? made_up_user(name_for(id), id) : next()->getpwuid(id);
}

EXPORT struct passwd *getpwnam(const char *name) {
  return are_accounts_hidden() ? made_up_user(name, id_for(name)) : next()->getpwnam(name);
}

EXPORT struct group *getgrgid(gid_t id) {
  return are_accounts_hidden() ? made_up_group(name_for(id), id) : next()->getgrgid(id);
}

EXPORT struct group *getgrnam(const char *name) {
  return are_accounts_hidden() ? made_up_group(name, id_for(name)) : next()->getgrnam(name);
}
