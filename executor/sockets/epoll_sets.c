// This file gives each run epoll instances of its own, which start as they were at the snapshot.
#include "sockets/sockets.h"

enum { MOST_INSTANCES = 64, MOST_WATCHED = 512 };

static uint32_t instance_count, watched_count;
static int instances[MOST_INSTANCES];
static struct watched watched[MOST_WATCHED];

static const char *after_colon(const char *at) {
  while (*at && *at++ != ':')
    continue;
  return at;
}

// The kernel lists each as a line such as "tfd: 5 events: 19 data: 5", with the last two in hex.
uint32_t epoll_sets_list(int instance, struct watched *out, uint32_t most) {
  char listing[1 << 13];
  struct text path;
  uint32_t count = 0;
  text_read_file(text_around_number(&path, "/proc/self/fdinfo/", (uint64_t)instance, ""), listing,
                 sizeof listing);
  for (const char *at = listing; *at && count < most; at++) {
    if (at[0] != '\n' || at[1] != 't' || at[2] != 'f')
      continue;
    const char *field = at;
    out[count].instance = instance;
    out[count].descriptor = (int)text_read_number(&field, 10);
    field = after_colon(field);
    out[count].event.events = (uint32_t)text_read_number(&field, 16);
    field = after_colon(field);
    out[count++].event.data.u64 = text_read_number(&field, 16);
  }
  return count;
}

static bool is_instance(int descriptor) {
  struct text path;
  char link[32] = {0};
  KERNEL(readlink, text_around_number(&path, "/proc/self/fd/", (uint64_t)descriptor, ""), link,
         sizeof link - 1);
  return text_equal(link, "anon_inode:[eventpoll]");
}

void epoll_sets_save(void) {
  for (int each = 0; each < KRAKEN_FD_CHANNEL && instance_count < MOST_INSTANCES; each++)
    if (KERNEL(fcntl, each, F_GETFD) >= 0 && is_instance(each)) {
      instances[instance_count++] = each;
      watched_count += epoll_sets_list(each, watched + watched_count, MOST_WATCHED - watched_count);
    }
}

void epoll_sets_renew(void) {
  for (uint32_t i = 0; i < instance_count; i++) {
    long fresh = KERNEL(epoll_create1, 0);
    KERNEL(dup3, fresh, instances[i], O_CLOEXEC);
    KERNEL(close, fresh);
  }
  for (const struct watched *each = watched; each < watched + watched_count; each++)
    KERNEL(epoll_ctl, each->instance, EPOLL_CTL_ADD, each->descriptor, &each->event);
}
