// This file catches a run's fatal signals, and records where they arose.
//
// The kernel only ever knows our handlers for the crash signals. What the target installs goes into
// a table, and ours call it. If the target's handler returns, the signal was part of its normal
// work. If it exits, aborts or raises the signal again, the run has crashed where the first signal
// arose. `struct handled_signal` describes the remaining case, a handler that jumps out.
#include "forkserver/crash_handler.h"

#include "forkserver/kernel.h"
#include "forkserver/sanitizers.h"
#include "forkserver/stack.h"
#include "preload/preload.h"

#include <ucontext.h>

// This describes a crash signal, and the thread that it reached.
struct crash_signal {
  int signal;
  uint64_t address; // that a memory fault touched
  bool stack_exhausted;
  bool was_sent;      // by raise() or the like, and not by the processor
  bool is_unexpected; // programs seldom cause such a signal on purpose
  gregset_t registers;
};

enum {
  // A fault this near the stack pointer is a push, or a new frame's local variable.
  STACK_SLACK_BELOW = 1 << 12,
  STACK_SLACK_ABOVE = 1 << 16,
  HANDLER_BYTES = 1 << 16, // of stack, that a handler may use in a thread without a signal stack
};

// These are the crash signals, and the one by which the host ends a run.
static const int our_signals[] = {SIGSEGV, SIGBUS,  SIGILL, SIGFPE,
                                  SIGABRT, SIGTRAP, SIGSYS, KRAKEN_KILL_SIGNAL};
static struct sigaction targets_actions[COUNT_OF(our_signals)];

// The target's handler has returned from signals at these instructions, such as a write barrier's.
// They are not worth the time that recording a stack takes.
static uintptr_t routine_instructions[256];

// This is the outermost of the target's handlers that this thread has entered and not returned
// from.
static _Thread_local __attribute__((tls_model("initial-exec"))) struct {
  const struct crash_signal *crash; // it lies on the stack, just above that handler's frames
  uintptr_t lowest;                 // address that those frames can have
  pid_t process;                    // a child that the handler forks has not crashed
  uint32_t blocked;                 // the signals that the kernel would hold back, a bit for each
  uint32_t calls;                   // tells one call of a handler from the next
} handling;

// ---- Recording ----

// Whoever holds the lock may have been killed, so the wait for it has an end.
enum { LONGEST_RECORDING_MS = 200 };

static bool try_lock(struct engine *engine) {
  return !__atomic_exchange_n(&engine->crash.is_recording, true, __ATOMIC_SEQ_CST);
}

static void lock(struct engine *engine) {
  for (int waited_ms = 0; !try_lock(engine) && waited_ms < LONGEST_RECORDING_MS; waited_ms++)
    KERNEL(poll, 0, 0, 1);
}

static void unlock(struct engine *engine) {
  __atomic_store_n(&engine->crash.is_recording, false, __ATOMIC_SEQ_CST);
}

void crash_handler_await_recording(struct server *server) {
  lock(server->engine);
  unlock(server->engine);
}

static void record_stack(struct server *server, int number, const greg_t *registers) {
  if (number != SIGABRT || !exceptions_record_throw(server, registers))
    stack_record(server, registers);
}

static void record_place(struct server *server, const struct crash_signal *crash) {
  struct kraken_crash_info *info = &server->engine->crash.info;
  info->address = crash->address;
  info->stack_exhausted = crash->stack_exhausted;
  record_stack(server, crash->signal, crash->registers);
}

// This returns whether the program is only giving up, after jumping out of its handler for an
// earlier signal.
static bool follows_handled_signal(const struct engine *engine, const struct crash_signal *crash) {
  bool is_raised_again = engine->crash.handled.signal == (uint32_t)crash->signal;
  return engine->crash.handled.signal && crash->was_sent && !engine->crash.info.report_size &&
         (engine->crash.handled.is_unexpected || (is_raised_again && crash->signal != SIGABRT));
}

static void record_crash(struct server *server, const struct crash_signal *crash) {
  struct engine *engine = server->engine;
  server->channel->watch.long_timeout = true;
  lock(engine);
  sanitizers_read_report_file(&engine->crash.info);
  if (!engine->crash.info.signal && follows_handled_signal(engine, crash)) {
    engine->crash.info.signal = engine->crash.handled.signal;
  } else if (!engine->crash.info.signal) {
    engine->crash.info.signal = crash->signal;
    engine->crash.info.in_child = !server_is_run_process(server);
    record_place(server, crash);
  }
  unlock(engine);
  images_flush(&server->images);
}

// This notes a signal that the target's own handler is about to get.
static void note_handled(struct server *server, const struct crash_signal *crash) {
  struct engine *engine = server->engine;
  if (!server_is_run_process(server) || !try_lock(engine))
    return;
  if (!engine->crash.info.signal) {
    record_place(server, crash);
    // Generated code, which is in no object, does use faults for its checks.
    bool is_in_object = engine->crash.info.frames[0].object != KRAKEN_NONE;
    engine->crash.handled = (struct handled_signal){
        .signal = (uint32_t)crash->signal, .is_unexpected = crash->is_unexpected && is_in_object};
  }
  unlock(engine);
}

void crash_handler_note_child_death(struct server *server, int number) {
  if (server->engine->crash.info.signal)
    return;
  ucontext_t here;
  struct crash_signal crash = {.signal = number};
  getcontext(&here);
  bytes_move(crash.registers, here.uc_mcontext.gregs, sizeof crash.registers);
  record_crash(server, &crash);
  server->engine->crash.info.in_child = true;
}

void crash_handler_note_harness_exit(struct server *server) {
  struct engine *engine = server->engine;
  if (!server->harness || !server_is_run_process(server) || !try_lock(engine))
    return;
  if (!engine->crash.info.signal && !engine->crash.handled.is_unexpected) {
    ucontext_t here;
    getcontext(&here);
    stack_record(server, here.uc_mcontext.gregs);
    faults_note_exit(&engine->faults);
  }
  unlock(engine);
}

// This returns whether the recorded crash need only be counted, and this thread can go on.
static bool can_survive(struct server *server) {
  return server->survive && KERNEL(gettid, 0) == server->channel->watch.pid &&
         server->engine->dispatcher.phase == ENGINE_WAITING &&
         faults_is_known_crash(&server->engine->faults);
}

bool crash_handler_is_known_abort(struct server *server, const greg_t *registers) {
  server->engine->crash.info.signal = SIGABRT;
  sanitizers_read_report_file(&server->engine->crash.info);
  record_stack(server, SIGABRT, registers);
  if (can_survive(server))
    return images_flush(&server->images), true;
  crash_state_clear(&server->engine->crash);
  return false;
}

// The host's signal can arrive late, when the run that it meant is over.
static bool kill_signal_applies(const struct server *server) {
  const struct kraken_watch *watch = &server->channel->watch;
  return watch->kill_sequence == watch->sequence && server->is_in_run &&
         server->engine->dispatcher.phase == ENGINE_WAITING;
}

// A system call that was interrupted may return early, and the run then end as if all were well.
static bool is_in_system_call(const greg_t *registers) {
  // The instruction leaves its return address in RCX. A call to be restarted is backed up to it.
  return registers[REG_RCX] == registers[REG_RIP] || registers[REG_RCX] == registers[REG_RIP] + 2;
}

// This records where a run is that has passed a limit, and ends it. For a hang, it may first return
// once, so that the run goes round its loop until the host's second signal.
static void record_kill(struct server *server, const greg_t *registers) {
  static uint64_t marked_run;
  struct engine *engine = server->engine;
  const struct kraken_watch *watch = &server->channel->watch;
  bool goes_on = false;
  lock(engine);
  // If a child or another thread has crashed, that is why the run is stuck, and its stack is kept.
  if (!engine->crash.info.signal && marked_run == watch->sequence) {
    stack_find_loop(server);
  } else if (!engine->crash.info.signal) {
    engine->crash.handled = (struct handled_signal){0};
    engine->crash.info.address = engine->crash.info.stack_exhausted = 0;
    engine->crash.info.in_child = !server_is_run_process(server);
    stack_record(server, registers);
    goes_on = watch->kill_reason == KRAKEN_TIMED_OUT && watch->long_timeout &&
              !is_in_system_call(registers);
  }
  unlock(engine);
  if (goes_on) {
    marked_run = watch->sequence;
    stack_mark(server);
    return;
  }
  images_flush(&server->images);
  if (!server_is_run_process(server))
    KERNEL(kill, watch->pid, SIGKILL);
  kernel_exit(1);
}

void crash_handler_add_text(struct server *server, const char *text) {
  struct kraken_crash_info *info = &server->engine->crash.info;
  server->channel->watch.long_timeout = true; // a report takes time to print
  for (; *text && info->report_size < sizeof info->report; text++)
    info->report[info->report_size++] = *text;
}

// ---- Handling signals ----

struct sigaction *crash_handler_targets_action(int number) {
  for (uint32_t i = 0; i < COUNT_OF(our_signals); i++)
    if (our_signals[i] == number)
      return &targets_actions[i];
  return NULL;
}

bool is_crash_signal(int number) {
  return number != KRAKEN_KILL_SIGNAL && crash_handler_targets_action(number);
}

sigset_t crash_handler_unblock(const sigset_t *signals) {
  sigset_t rest = *signals;
  for (uint32_t i = 0; i < COUNT_OF(our_signals); i++)
    sigdelset(&rest, our_signals[i]);
  return rest;
}

// A handler that has jumped out leaves `handling` set, but its frames are gone.
static const struct crash_signal *crash_being_handled(uintptr_t stack_pointer) {
  bool is_inside = stack_pointer >= handling.lowest && stack_pointer < (uintptr_t)handling.crash;
  return is_inside && handling.process == KERNEL(getpid, 0) ? handling.crash : NULL;
}

static struct crash_signal describe(int number, const siginfo_t *info, const ucontext_t *context) {
  struct crash_signal crash = {.signal = number, .was_sent = info->si_code <= 0};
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
static _Noreturn void die(const struct crash_signal *crash, bool may_survive) {
  struct server *server = active_server;
  record_crash(server, crash);
  if (!server_is_run_process(server)) {
    libc()->sigaction(crash->signal, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    KERNEL(tgkill, KERNEL(getpid, 0), KERNEL(gettid, 0), crash->signal);
  } else if (may_survive && can_survive(server)) {
    server->survive(server);
  }
  kernel_exit(1);
}

// This returns whether the program would outlive the signal's arrival if Kraken were not there.
static bool reaches_target(const struct crash_signal *crash, const struct sigaction *action) {
  if (action->sa_handler == SIG_DFL || (action->sa_handler == SIG_IGN && !crash->was_sent))
    return false;
  bool follows_report = crash->signal == SIGABRT && active_server->engine->crash.info.report_size;
  return !follows_report && (!crash->stack_exhausted || action->sa_flags & SA_ONSTACK);
}

static void call_targets_handler(int number, siginfo_t *info, void *context) {
  struct sigaction *stored = crash_handler_targets_action(number), action = *stored;
  if (action.sa_handler == SIG_IGN)
    return;
  if (action.sa_flags & SA_RESETHAND)
    stored->sa_handler = SIG_DFL;
  uint32_t blocked_before = handling.blocked;
  handling.blocked |= action.sa_flags & SA_NODEFER ? 0 : 1U << number;
  sigset_t mask = crash_handler_unblock(&action.sa_mask);
  if (mask.__val[0])
    KERNEL(rt_sigprocmask, SIG_BLOCK, &mask, 0, sizeof mask.__val[0]);
  action.sa_sigaction(number, info, context); // a plain handler ignores the other arguments
  handling.blocked = blocked_before;
}

static void on_crash(int number, siginfo_t *info, void *untyped) {
  stack_abandon_if_reading();
  const ucontext_t *context = untyped;
  const struct crash_signal crash = describe(number, info, context);
  const struct crash_signal *first =
      crash_being_handled((uintptr_t)context->uc_mcontext.gregs[REG_RSP]);
  if (!reaches_target(&crash, crash_handler_targets_action(number)) ||
      (first && handling.blocked & 1U << number))
    die(first ? first : &crash, !first);

  uintptr_t instruction = (uintptr_t)crash.registers[REG_RIP];
  uintptr_t *routine =
      &routine_instructions[hash_mix(1, instruction) % COUNT_OF(routine_instructions)];
  bool is_noted = !first && *routine != instruction;
  if (is_noted)
    note_handled(active_server, &crash);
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
    active_server->engine->crash.handled.signal = 0;
  }
}

// A run that stays in its handler for a crash is not hanging, however long that takes. The host
// sends its signal twice, which tells that from a handler that was interrupted by chance.
static void on_kill_signal(int number, siginfo_t *info, void *untyped) {
  static uint32_t interrupted_call;
  struct server *server = active_server;
  const greg_t *registers = ((const ucontext_t *)untyped)->uc_mcontext.gregs;
  if (socket_hooks())
    socket_hooks()->on_kill_signal(server);
  if (!kill_signal_applies(server))
    return;
  const struct crash_signal *crash = crash_being_handled((uintptr_t)registers[REG_RSP]);
  if (crash && (crash->is_unexpected || server->channel->watch.long_timeout)) {
    if (interrupted_call == handling.calls)
      die(crash, false);
    if (!interrupted_call) {
      interrupted_call = handling.calls;
      return;
    }
  }
  record_kill(server, registers);
}

void crash_handler_note_new_action(int number) {
  // Code that probes for a fault takes its handler away again once it has jumped out of it.
  struct handled_signal *handled = &active_server->engine->crash.handled;
  if (handled->signal == (uint32_t)number &&
      !crash_being_handled((uintptr_t)__builtin_frame_address(0)))
    handled->was_left = true, handled->is_unexpected = false;
}

void crash_handler_note_exit(void) {
  struct server *server = active_server;
  const struct crash_signal *crash = crash_being_handled((uintptr_t)__builtin_frame_address(0));
  if (crash && server_is_run_process(server))
    die(crash, false);
  if (crash)
    record_crash(server, crash);
  else if (server->engine->crash.info.signal) // another thread is recording its crash
    crash_handler_await_recording(server);
  else if (server->engine->crash.handled.signal && server_is_run_process(server))
    server->engine->crash.handled.was_left = true;
}

void crash_handler_install(void) {
  for (uint32_t i = 0; i < COUNT_OF(our_signals); i++) {
    struct sigaction ours = {
        .sa_sigaction = is_crash_signal(our_signals[i]) ? on_crash : on_kill_signal,
        .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER | SA_RESTART,
    };
    libc()->sigaction(our_signals[i], &ours, &targets_actions[i]);
    uint64_t bit = UINT64_C(1) << (our_signals[i] - 1);
    KERNEL(rt_sigprocmask, SIG_UNBLOCK, &bit, 0, sizeof bit);
  }
}
