// This file undoes what a run does to signal actions, the signal mask and the alarm.
#include "forkserver/kernel.h"
#include "rewind/undo.h"

#include <signal.h>
#include <sys/time.h>

enum { SIGNAL_COUNT = 64, MASK_BYTES = SIGNAL_COUNT / 8 };

void signals_begin(struct signals *signals) {
  signals->changed = 0;
  signals->timer_set = false;
  KERNEL(rt_sigprocmask, SIG_BLOCK, 0, &signals->mask, MASK_BYTES);
}

static bool set_action(struct signals *signals, struct call *call) {
  int number = (int)call->arguments[0];
  if (call->arguments[1] && number >= 1 && number <= SIGNAL_COUNT) {
    if (number == SIGSYS)
      return false;
    uint64_t bit = (uint64_t)1 << (number - 1);
    if (!(signals->changed & bit))
      KERNEL(rt_sigaction, number, 0, signals->actions[number - 1], MASK_BYTES);
    signals->changed |= bit;
  }
  call_execute(call);
  return true;
}

bool signals_perform(struct signals *signals, struct call *call) {
  switch (call->number) {
  case SYS_rt_sigaction:
    return set_action(signals, call);
  case SYS_setitimer:
    if (call->arguments[0] != ITIMER_REAL)
      return false;
    // fall through
  case SYS_alarm:
    signals->timer_set = true;
    call_execute(call);
    return true;
  case SYS_sigaltstack: // a query
    return !call->arguments[0] && (call_execute(call), true);
  default:
    return false;
  }
}

void signals_undo(struct signals *signals) {
  if (signals->timer_set)
    KERNEL(alarm, 0);
  signals->timer_set = false;
  for (; signals->changed; signals->changed &= signals->changed - 1) {
    int index = __builtin_ctzll(signals->changed);
    KERNEL(rt_sigaction, index + 1, signals->actions[index], 0, MASK_BYTES);
  }
  KERNEL(rt_sigprocmask, SIG_SETMASK, &signals->mask, 0, MASK_BYTES);
}
