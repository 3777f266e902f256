// Libraries such as libuv make newer system calls by number. This file passes those on to the
// functions that the emulation has replaced.
#include "sockets/sockets.h"

#include <stdarg.h>

int close_range(unsigned first, unsigned last, int flags);

EXPORT long syscall(long number, ...) {
  long a[6];
  va_list rest;
  va_start(rest, number);
  for (uint32_t i = 0; i < COUNT_OF(a); i++)
    a[i] = va_arg(rest, long);
  va_end(rest);
  switch (emulation.server ? number : -1) {
  case SYS_close:
    return close((int)a[0]);
  case SYS_close_range:
    return close_range((unsigned)a[0], (unsigned)a[1], (int)a[2]);
  case SYS_accept4:
    return accept4((int)a[0], (struct sockaddr *)a[1], (socklen_t *)a[2], (int)a[3]);
  case SYS_recvmmsg:
    return recvmmsg((int)a[0], (struct mmsghdr *)a[1], (unsigned)a[2], (int)a[3], (void *)a[4]);
  case SYS_sendmmsg:
    return sendmmsg((int)a[0], (struct mmsghdr *)a[1], (unsigned)a[2], (int)a[3]);
  case SYS_epoll_wait:
    return epoll_wait((int)a[0], (struct epoll_event *)a[1], (int)a[2], (int)a[3]);
  case SYS_epoll_pwait:
    return epoll_pwait((int)a[0], (struct epoll_event *)a[1], (int)a[2], (int)a[3], (void *)a[4]);
  case SYS_capget:
    return capget((void *)a[0], (void *)a[1]);
  case SYS_capset:
    return capset((void *)a[0], (void *)a[1]);
  default:
    return next()->syscall(number, a[0], a[1], a[2], a[3], a[4], a[5]);
  }
}
