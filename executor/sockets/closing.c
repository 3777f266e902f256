// A daemon closes every descriptor as it starts. This file keeps Kraken's open.
#include "sockets/sockets.h"

#include <limits.h>

enum { FIRST_KEPT = KRAKEN_FD_CHANNEL, LAST_KEPT = FD_CLIENT_END };

EXPORT int close(int descriptor) {
  bool is_kept = emulation.server && descriptor >= FIRST_KEPT && descriptor <= LAST_KEPT;
  return is_kept ? (int)as_libc(-EBADF) : next()->close(descriptor);
}

EXPORT int close_range(unsigned first, unsigned last, int flags) {
  if (!emulation.server || first > last || last < FIRST_KEPT || first > LAST_KEPT)
    return (int)next()->syscall(SYS_close_range, first, last, flags);
  long result =
      first < FIRST_KEPT ? next()->syscall(SYS_close_range, first, FIRST_KEPT - 1, flags) : 0;
  return (int)(last > LAST_KEPT ? next()->syscall(SYS_close_range, LAST_KEPT + 1, last, flags)
                                : result);
}

EXPORT void closefrom(int first) {
  if (close_range(first > 0 ? (unsigned)first : 0, UINT_MAX, 0) < 0) // before Linux 5.9
    for (int each = first; each < sysconf(_SC_OPEN_MAX); each++)
      close(each);
}
