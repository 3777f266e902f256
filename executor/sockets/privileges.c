// This file lets a server believe that it has changed its user, its root and its limits. The
// sandbox has already taken the privileges that it would need, and would give up.
#include "sockets/sockets.h"

enum { REAL, EFFECTIVE, SAVED, ID_COUNT, LEAST_DESCRIPTORS = 1024 };

// These are the ids of a user or of a group, and the system calls for them.
static struct ids {
  long get, set;
  bool is_changed;
  unsigned items[ID_COUNT];
} users = {.get = SYS_getresuid, .set = SYS_setresuid},
  groups = {.get = SYS_getresgid, .set = SYS_setresgid};

static const unsigned unchanged = (unsigned)-1;

static const unsigned *current(struct ids *ids) {
  unsigned *at = ids->items;
  if (!ids->is_changed)
    kernel_call(ids->get, (long)&at[REAL], (long)&at[EFFECTIVE], (long)&at[SAVED], 0, 0, 0);
  return at;
}

static bool is_root(void) { return !current(&users)[EFFECTIVE]; }

// A server checks that it cannot get its privileges back, so the kernel's rules are kept.
static int change(struct ids *ids, unsigned real, unsigned effective, unsigned saved) {
  if (!emulation.server)
    return (int)as_libc(kernel_call(ids->set, real, effective, saved, 0, 0, 0));
  const unsigned wanted[] = {real, effective, saved}, *now = current(ids);
  for (int i = 0; i < ID_COUNT; i++)
    if (!is_root() && wanted[i] != unchanged && wanted[i] != now[REAL] &&
        wanted[i] != now[EFFECTIVE] && wanted[i] != now[SAVED])
      return (int)as_libc(-EPERM);
  ids->is_changed = true;
  for (int i = 0; i < ID_COUNT; i++)
    ids->items[i] = wanted[i] == unchanged ? now[i] : wanted[i];
  return 0;
}

// These read and change the ids, for users and then for groups.
#define ID_FUNCTIONS(kind, ids)                                                                    \
  EXPORT kind##_t get##kind(void) { return current(&(ids))[REAL]; }                                \
  EXPORT kind##_t gete##kind(void) { return current(&(ids))[EFFECTIVE]; }                          \
  EXPORT int getres##kind(kind##_t *real, kind##_t *effective, kind##_t *saved) {                  \
    const unsigned *now = current(&(ids));                                                         \
    return *real = now[REAL], *effective = now[EFFECTIVE], *saved = now[SAVED], 0;                 \
  }                                                                                                \
  EXPORT int set##kind(kind##_t id) {                                                              \
    return is_root() ? change(&(ids), id, id, id) : change(&(ids), unchanged, id, unchanged);      \
  }                                                                                                \
  EXPORT int sete##kind(kind##_t id) { return change(&(ids), unchanged, id, unchanged); }          \
  EXPORT int setre##kind(kind##_t real, kind##_t effective) {                                      \
    return change(&(ids), real, effective, real == unchanged ? unchanged : effective);             \
  }                                                                                                \
  EXPORT int setres##kind(kind##_t real, kind##_t effective, kind##_t saved) {                     \
    return change(&(ids), real, effective, saved);                                                 \
  }

ID_FUNCTIONS(uid, users)
ID_FUNCTIONS(gid, groups)

static int only_for_root(void) { return is_root() ? 0 : (int)as_libc(-EPERM); }

EXPORT int setgroups(size_t count, const gid_t *list) { return only_for_root(); }
EXPORT int initgroups(const char *user, gid_t group) { return only_for_root(); }

EXPORT int chroot(const char *path) {
  if (!emulation.server)
    return (int)as_libc(KERNEL(chroot, path));
  emulation_note(KRAKEN_NOTE_CHROOT);
  return only_for_root();
}

EXPORT int capget(cap_user_header_t header, cap_user_data_t sets) {
  long result = KERNEL(capget, header, sets);
  int count = header->version == _LINUX_CAPABILITY_VERSION_1 ? 1 : _LINUX_CAPABILITY_U32S_3;
  for (int i = 0; !result && sets && emulation.server && is_root() && i < count; i++)
    sets[i].effective = sets[i].permitted = UINT32_MAX;
  return (int)as_libc(result);
}

EXPORT int capset(cap_user_header_t header, cap_user_data_t sets) {
  return emulation.server ? 0 : (int)as_libc(KERNEL(capset, header, sets));
}

// A lower limit on descriptors or processes would also bind the forkserver.
EXPORT int setrlimit(__rlimit_resource_t resource, const struct rlimit *limit) {
  if (!emulation.server)
    return (int)as_libc(KERNEL(setrlimit, resource, limit));
  if (resource == RLIMIT_NOFILE && limit->rlim_cur >= LEAST_DESCRIPTORS)
    KERNEL(setrlimit, resource, limit);
  return 0;
}

EXPORT int setrlimit64(__rlimit_resource_t resource, const struct rlimit64 *limit) {
  return setrlimit(resource, (const struct rlimit *)limit);
}
