// This file undoes what a run does to descriptors, and notices when it renames or deletes files.
#include "forkserver/kernel.h"
#include "rewind/undo.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>

enum { MOST_INHERITED = 64 };

static uint64_t bit(long descriptor) { return (uint64_t)1 << descriptor; }
static int reserved_end(const struct descriptors *d) { return FD_FIRST_SAVED + d->first_own; }

bool descriptors_begin(struct descriptors *d) {
  *d = (struct descriptors){.names_changed = true};
  for (int fd = 0; fd < FD_PAGEMAP; fd++) {
    long flags = KERNEL(fcntl, fd, F_GETFD);
    if (flags < 0)
      continue;
    if (fd >= MOST_INHERITED || KERNEL(dup2, fd, FD_FIRST_SAVED + fd) < 0)
      return false;
    d->inherited |= bit(fd);
    d->close_on_exec |= flags & FD_CLOEXEC ? bit(fd) : 0;
    d->first_own = fd + 1;
  }
  // No gap is left among ours for a run to open a file in.
  for (int fd = FD_PAGEMAP; fd < reserved_end(d); fd++)
    if (KERNEL(fcntl, fd, F_GETFD) < 0)
      KERNEL(dup2, KRAKEN_FD_INPUT, fd);
  return KERNEL(close_range, reserved_end(d), UINT_MAX) == 0;
}

static bool change_one(struct descriptors *d, struct call *call, int fd) {
  if (fd >= FD_PAGEMAP && fd < reserved_end(d)) {
    call->result = -EBADF; // as if it were not open
    return call->number != SYS_dup2 && call->number != SYS_dup3;
  }
  if (fd >= 0 && fd < d->first_own)
    d->touched |= bit(fd);
  call_execute(call);
  return true;
}

static void close_between(struct descriptors *d, struct call *call) {
  unsigned first = (unsigned)call->arguments[0], last = (unsigned)call->arguments[1];
  unsigned above = (unsigned)reserved_end(d);
  d->touched = UINT64_MAX;
  if (first < FD_PAGEMAP)
    KERNEL(close_range, first, last < FD_PAGEMAP ? last : FD_PAGEMAP - 1, call->arguments[2]);
  if (last >= above)
    KERNEL(close_range, first > above ? first : above, last, call->arguments[2]);
  call->result = first > last ? -EINVAL : 0;
}

bool descriptors_perform(struct descriptors *d, struct call *call) {
  switch (call->number) {
  case SYS_close:
  case SYS_fcntl:
    return change_one(d, call, (int)call->arguments[0]);
  case SYS_dup2:
  case SYS_dup3:
    return change_one(d, call, (int)call->arguments[1]);
  case SYS_close_range:
    close_between(d, call);
    return true;
  case SYS_unlink:
  case SYS_unlinkat:
  case SYS_rename:
  case SYS_renameat:
  case SYS_renameat2:
    d->names_changed = true;
    call_execute(call);
    return true;
  default:
    return false;
  }
}

void descriptors_undo(struct descriptors *d) {
  KERNEL(close_range, d->first_own, FD_PAGEMAP - 1);
  KERNEL(close_range, reserved_end(d), UINT_MAX);
  for (int fd = 0; fd < d->first_own; fd++)
    if (!(d->inherited & bit(fd)))
      KERNEL(close, fd);
    else if (d->touched & bit(fd))
      KERNEL(dup3, FD_FIRST_SAVED + fd, fd, d->close_on_exec & bit(fd) ? O_CLOEXEC : 0);
  d->touched = 0;
}
