// This file replaces the functions that set handlers and block signals, so that the target cannot
// displace the crash handler.
#include "forkserver/crash_handler.h"
#include "preload/preload.h"

#include <errno.h>

// This stores the target's action for a signal that the crash handler takes, and sets any other.
EXPORT int sigaction(int number, const struct sigaction *restrict wanted,
                     struct sigaction *restrict old) {
  if (!active_server)
    return libc()->sigaction(number, wanted, old);
  struct sigaction *stored = crash_handler_targets_action(number),
                   copy = wanted ? *wanted : (struct sigaction){0};
  if (!stored) {
    copy.sa_mask = crash_handler_unblock(&copy.sa_mask);
    return libc()->sigaction(number, wanted ? &copy : NULL, old);
  }
  if (old)
    *old = *stored;
  if (!wanted)
    return 0;
  *stored = copy;
  crash_handler_note_new_action(number);
  return 0;
}

static sighandler_t set_handler(int number, sighandler_t handler, int flags) {
  struct sigaction old, wanted = {.sa_handler = handler, .sa_flags = flags};
  if (handler == SIG_ERR)
    return errno = EINVAL, SIG_ERR;
  return sigaction(number, &wanted, &old) == 0 ? old.sa_handler : SIG_ERR;
}

// The C library's own versions of these would not call our sigaction(). Under -std=c99 and the
// like, signal() is compiled into a call of __sysv_signal().
#define SIGNAL_FUNCTION(name, flags)                                                               \
  EXPORT sighandler_t name(int number, sighandler_t handler) {                                     \
    return set_handler(number, handler, (int)(flags));                                             \
  }

SIGNAL_FUNCTION(signal, SA_RESTART)
SIGNAL_FUNCTION(bsd_signal, SA_RESTART)
SIGNAL_FUNCTION(sysv_signal, SA_RESETHAND | SA_NODEFER)
SIGNAL_FUNCTION(__sysv_signal, SA_RESETHAND | SA_NODEFER)

// These change the signal mask, but never block a signal that the crash handler needs.
#define MASK_FUNCTION(name)                                                                        \
  EXPORT int name(int how, const sigset_t *restrict signals, sigset_t *restrict old) {             \
    if (!active_server || !signals || how == SIG_UNBLOCK)                                          \
      return libc()->name(how, signals, old);                                                      \
    sigset_t rest = crash_handler_unblock(signals);                                                \
    return libc()->name(how, &rest, old);                                                          \
  }

MASK_FUNCTION(sigprocmask)
MASK_FUNCTION(pthread_sigmask)
