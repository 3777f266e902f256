// Keeps Kraken's handlers in front of the target's own.
//
// The kernel only ever knows our handlers for the crash signals. What the target installs goes into
// a table, and ours call it. If the target's handler returns, the signal was part of its normal
// work. If it exits, aborts or raises the signal again, the run has crashed where the first signal
// arose. `struct handled_signal` describes the remaining case, a handler that jumps out.
#include "forkserver/evidence.h"
#include "forkserver/kernel.h"
#include "forkserver/stack.h"
#include "preload/preload.h"

#include <errno.h>
#include <ucontext.h>

enum {
  // A fault this near the stack pointer is a push, or a new frame's local variable.
  STACK_SLACK_BELOW = 1 << 12,
  STACK_SLACK_ABOVE = 1 << 16,
  HANDLER_BYTES = 1 << 16, // of stack, that a handler may use in a thread without a signal stack
};

// The crash signals, and the one by which the host ends a run.
static const int our_signals[] = {SIGSEGV, SIGBUS,  SIGILL, SIGFPE,
                                  SIGABRT, SIGTRAP, SIGSYS, KRAKEN_VERDICT_SIGNAL};
static struct sigaction targets_actions[COUNT_OF(our_signals)];

// Instructions whose signals the target's handler has returned from, such as a write barrier's.
// They are not worth the time that recording a stack takes.
static uintptr_t routine_instructions[256];

// The outermost of the target's handlers that this thread has entered and not returned from.
static _Thread_local __attribute__((tls_model("initial-exec"))) struct {
  const struct crash *crash; // it lies on the stack, just above that handler's frames
  uintptr_t lowest;          // address that those frames can have
  pid_t process;             // a child that the handler forks has not crashed
  uint32_t blocked;          // the signals that the kernel would hold back, a bit for each
  uint32_t calls;            // tells one call of a handler from the next
} handling;

static struct sigaction *action_for(int number) {
  for (uint32_t i = 0; i < COUNT_OF(our_signals); i++)
    if (our_signals[i] == number)
      return &targets_actions[i];
  return NULL;
}

bool is_crash_signal(int number) { return number != KRAKEN_VERDICT_SIGNAL && action_for(number); }

// The kernel kills a thread that faults with the signal blocked, and no stack is recorded.
static sigset_t without_ours(const sigset_t *signals) {
  sigset_t rest = *signals;
  for (uint32_t i = 0; i < COUNT_OF(our_signals); i++)
    sigdelset(&rest, our_signals[i]);
  return rest;
}

// A handler that has jumped out leaves `handling` set, but its frames are gone.
static const struct crash *crash_being_handled(uintptr_t stack_pointer) {
  bool is_inside = stack_pointer >= handling.lowest && stack_pointer < (uintptr_t)handling.crash;
  return is_inside && handling.process == KERNEL(getpid, 0) ? handling.crash : NULL;
}

static struct crash describe(int number, const siginfo_t *info, const ucontext_t *context) {
  struct crash crash = {.signal = number, .was_sent = info->si_code <= 0};
  bytes_move(crash.registers, context->uc_mcontext.gregs, sizeof crash.registers);
  crash.is_unexpected =
      number == SIGABRT || number == SIGFPE || (number == SIGSEGV && info->si_code == SEGV_MAPERR);
  if ((number != SIGSEGV && number != SIGBUS) || crash.was_sent)
    return crash;
  uintptr_t stack = (uintptr_t)crash.registers[REG_RSP];
  crash.address = info->si_code == SI_KERNEL ? KRAKEN_NO_ADDRESS : (uintptr_t)info->si_addr;
  // After a call through a bad pointer there is no code to unwind: start from the caller.
  if (crash.address == (uintptr_t)crash.registers[REG_RIP]) {
    crash.registers[REG_RIP] = *(const greg_t *)stack - 1;
    crash.registers[REG_RSP] += sizeof(greg_t);
  } else {
    crash.stack_exhausted =
        crash.address + STACK_SLACK_BELOW >= stack && crash.address < stack + STACK_SLACK_ABOVE;
  }
  return crash;
}

// A child dies of its signal, as its parent expects. Exiting spares the machine a core dump.
static _Noreturn void die(const struct crash *crash, bool may_survive) {
  struct server *server = active_server;
  evidence_record_crash(server, crash);
  if (!server_is_run_process(server)) {
    libc()->sigaction(crash->signal, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    KERNEL(tgkill, KERNEL(getpid, 0), KERNEL(gettid, 0), crash->signal);
  } else if (may_survive && evidence_can_survive(server)) {
    server->survive(server);
  }
  kernel_exit(1);
}

// Whether the program would outlive the signal's arrival if Kraken were not there.
static bool reaches_target(const struct crash *crash, const struct sigaction *action) {
  if (action->sa_handler == SIG_DFL || (action->sa_handler == SIG_IGN && !crash->was_sent))
    return false;
  bool follows_report = crash->signal == SIGABRT && active_server->engine->evidence.report_size;
  return !follows_report && (!crash->stack_exhausted || action->sa_flags & SA_ONSTACK);
}

static void call_targets_handler(int number, siginfo_t *info, void *context) {
  struct sigaction *stored = action_for(number), action = *stored;
  if (action.sa_handler == SIG_IGN)
    return;
  if (action.sa_flags & SA_RESETHAND)
    stored->sa_handler = SIG_DFL;
  uint32_t blocked_before = handling.blocked;
  handling.blocked |= action.sa_flags & SA_NODEFER ? 0 : 1U << number;
  sigset_t mask = without_ours(&action.sa_mask);
  if (mask.__val[0])
    KERNEL(rt_sigprocmask, SIG_BLOCK, &mask, 0, sizeof mask.__val[0]);
  action.sa_sigaction(number, info, context); // a plain handler ignores the other arguments
  handling.blocked = blocked_before;
}

static void on_crash(int number, siginfo_t *info, void *untyped) {
  stack_abandon_if_reading();
  const ucontext_t *context = untyped;
  const struct crash crash = describe(number, info, context);
  const struct crash *first = crash_being_handled((uintptr_t)context->uc_mcontext.gregs[REG_RSP]);
  if (!reaches_target(&crash, action_for(number)) || (first && handling.blocked & 1U << number))
    die(first ? first : &crash, !first);

  uintptr_t instruction = (uintptr_t)crash.registers[REG_RIP];
  uintptr_t *routine =
      &routine_instructions[hash_mix(1, instruction) % COUNT_OF(routine_instructions)];
  bool is_noted = !first && *routine != instruction;
  if (is_noted)
    evidence_note_handled(active_server, &crash);
  if (!first) {
    bool has_signal_stack = !(context->uc_stack.ss_flags & SS_DISABLE);
    handling.lowest =
        has_signal_stack ? (uintptr_t)context->uc_stack.ss_sp : (uintptr_t)&crash - HANDLER_BYTES;
    handling.process = (pid_t)KERNEL(getpid, 0);
    handling.crash = &crash, handling.blocked = 0, handling.calls++;
  }
  call_targets_handler(number, info, untyped);
  // When its handler returns, abort() removes it and raises the signal again.
  if (number == SIGABRT && stack_has_function(crash.registers, (uintptr_t)libc()->abort))
    die(first ? first : &crash, false);
  handling.crash = first;
  if (is_noted) {
    *routine = instruction;
    active_server->engine->handled.signal = 0;
  }
}

// A run that stays in its handler for a crash is not hanging, however long that takes. The host
// sends its signal twice, which tells that from a handler that was interrupted by chance.
static void on_verdict(int number, siginfo_t *info, void *untyped) {
  static uint32_t interrupted_call;
  struct server *server = active_server;
  const greg_t *registers = ((const ucontext_t *)untyped)->uc_mcontext.gregs;
  if (!evidence_verdict_applies(server))
    return;
  const struct crash *crash = crash_being_handled((uintptr_t)registers[REG_RSP]);
  if (crash && (crash->is_unexpected || server->channel->watch.patient)) {
    if (interrupted_call == handling.calls)
      die(crash, false);
    if (!interrupted_call) {
      interrupted_call = handling.calls;
      return;
    }
  }
  evidence_record_verdict(server, registers);
}

void signal_handlers_note_exit(void) {
  struct server *server = active_server;
  const struct crash *crash = crash_being_handled((uintptr_t)__builtin_frame_address(0));
  if (crash && server_is_run_process(server))
    die(crash, false);
  if (crash)
    evidence_record_crash(server, crash);
  else if (server->engine->evidence.signal) // another thread is recording its crash
    evidence_await_recording(server);
  else if (server->engine->handled.signal && server_is_run_process(server))
    server->engine->handled.was_left = true;
}

void signal_handlers_install(void) {
  for (uint32_t i = 0; i < COUNT_OF(our_signals); i++) {
    struct sigaction ours = {
        .sa_sigaction = is_crash_signal(our_signals[i]) ? on_crash : on_verdict,
        .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER | SA_RESTART,
    };
    libc()->sigaction(our_signals[i], &ours, &targets_actions[i]);
    uint64_t bit = UINT64_C(1) << (our_signals[i] - 1);
    KERNEL(rt_sigprocmask, SIG_UNBLOCK, &bit, 0, sizeof bit);
  }
}

// ---- What the target calls ----

EXPORT int sigaction(int number, const struct sigaction *restrict wanted,
                     struct sigaction *restrict old) {
  if (!active_server)
    return libc()->sigaction(number, wanted, old);
  struct sigaction *stored = action_for(number), copy = wanted ? *wanted : (struct sigaction){0};
  if (!stored) {
    copy.sa_mask = without_ours(&copy.sa_mask);
    return libc()->sigaction(number, wanted ? &copy : NULL, old);
  }
  if (old)
    *old = *stored;
  if (!wanted)
    return 0;
  *stored = copy;
  // Code that probes for a fault takes its handler away again once it has jumped out of it.
  struct handled_signal *handled = &active_server->engine->handled;
  if (handled->signal == (uint32_t)number &&
      !crash_being_handled((uintptr_t)__builtin_frame_address(0)))
    handled->was_left = true, handled->is_unexpected = false;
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

#define MASK_FUNCTION(name)                                                                        \
  EXPORT int name(int how, const sigset_t *restrict signals, sigset_t *restrict old) {             \
    if (!active_server || !signals || how == SIG_UNBLOCK)                                          \
      return libc()->name(how, signals, old);                                                      \
    sigset_t rest = without_ours(signals);                                                         \
    return libc()->name(how, &rest, old);                                                          \
  }

MASK_FUNCTION(sigprocmask)
MASK_FUNCTION(pthread_sigmask)
