#include "forkserver/evidence.h"

#include "engine/faults.h"
#include "forkserver/kernel.h"
#include "forkserver/stack.h"

#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

enum {
  SIGNAL_STACK_BYTES = 1 << 18,
  // A fault this near the stack pointer is a push, or a new frame's local variable.
  STACK_SLACK_BELOW = 1 << 12,
  STACK_SLACK_ABOVE = 1 << 16,
};

static const int crash_signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS};

static struct server *handlers_server; // signal handlers take no context

bool evidence_is_crash_signal(int number) {
  for (uint32_t i = 0; i < COUNT_OF(crash_signals); i++)
    if (crash_signals[i] == number)
      return true;
  return false;
}

// Exiting, not dying of the signal, spares the machine a core dump.
static _Noreturn void leave(void) { kernel_exit(1); }

// A broken stack can crash the unwinder, and two threads can die at once.
static void record_stack(struct server *server, uint32_t handlers) {
  static bool is_busy;
  if (__atomic_exchange_n(&is_busy, true, __ATOMIC_SEQ_CST))
    leave();
  stack_record(server, handlers);
  is_busy = false;
}

static bool can_survive(struct server *server) {
  return server->survive && gettid() == server->channel->watch.pid &&
         server->engine->executor.phase == ENGINE_WAITING && faults_is_familiar(server->engine);
}

static void note_memory_fault(struct kraken_evidence *evidence, uintptr_t address,
                              greg_t *registers) {
  uintptr_t stack = (uintptr_t)registers[REG_RSP];
  evidence->address = address;
  evidence->stack_exhausted =
      address + STACK_SLACK_BELOW >= stack && address < stack + STACK_SLACK_ABOVE;
  // After a call through a bad pointer there is no code to unwind: start from the caller.
  if (address == (uintptr_t)registers[REG_RIP]) {
    evidence->stack_exhausted = false;
    registers[REG_RIP] = *(const greg_t *)stack - 1;
    registers[REG_RSP] += sizeof(greg_t);
  }
}

static void on_crash(int number, siginfo_t *info, void *context) {
  struct server *server = handlers_server;
  struct kraken_evidence *evidence = &server->engine->evidence;
  if (getpid() != server->channel->watch.pid) { // the forkserver, or a process of the target's own
    signal(number, SIG_DFL);
    raise(number);
    leave();
  }
  server->channel->watch.patient = true;
  if (!evidence->signal) {
    evidence->signal = number;
    evidence->address = 0;
    bool is_memory_fault = (number == SIGSEGV || number == SIGBUS) && info->si_code > 0;
    if (is_memory_fault && info->si_code == SI_KERNEL)
      evidence->address = KRAKEN_NO_ADDRESS;
    else if (is_memory_fault)
      note_memory_fault(evidence, (uintptr_t)info->si_addr,
                        ((ucontext_t *)context)->uc_mcontext.gregs);
  }
  images_flush(&server->images);
  record_stack(server, 1);
  if (can_survive(server))
    server->survive(server);
  leave();
}

bool evidence_is_familiar_abort(struct server *server) {
  server->engine->evidence.signal = SIGABRT;
  record_stack(server, 1);
  if (can_survive(server))
    return images_flush(&server->images), true;
  engine_clear_evidence(server->engine);
  return false;
}

// A system call that was interrupted may return early, and the run then end as if all were well.
static bool is_in_system_call(const ucontext_t *context) {
  const greg_t *registers = context->uc_mcontext.gregs;
  // The instruction leaves its return address in RCX. A call to be restarted is backed up to it.
  return registers[REG_RCX] == registers[REG_RIP] || registers[REG_RCX] == registers[REG_RIP] + 2;
}

// A run that is in its own handler for a crash is not hanging, however long that takes.
static bool is_dying(struct server *server, const ucontext_t *context) {
  uint32_t blocked = 0, count = 0;
  for (uint32_t i = 0; i < COUNT_OF(crash_signals); i++)
    if (sigismember(&context->uc_sigmask, crash_signals[i]))
      blocked = crash_signals[i], count++;
  if (count != 1)
    return false;
  struct kraken_evidence *evidence = &server->engine->evidence;
  record_stack(server, 2);
  evidence->address = 0;
  evidence->signal = evidence->frame_count ? blocked : 0;
  return evidence->signal;
}

// The host's signal can arrive late, when the run that it meant is over.
static void on_verdict(int number, siginfo_t *info, void *context) {
  static uint64_t marked_run;
  struct server *server = handlers_server;
  const struct kraken_watch *watch = &server->channel->watch;
  if (watch->verdict_for != watch->clock || getpid() != watch->pid ||
      server->engine->executor.phase != ENGINE_WAITING)
    return;
  if (marked_run == watch->clock) {
    stack_find_loop(server);
  } else if (!is_dying(server, context)) {
    record_stack(server, 1);
    if (watch->verdict == KRAKEN_TIMED_OUT && watch->patient && !is_in_system_call(context)) {
      marked_run = watch->clock;
      stack_mark(server);
      return;
    }
  }
  images_flush(&server->images);
  leave();
}

static void handle(int number, void (*handler)(int, siginfo_t *, void *)) {
  struct sigaction action = {.sa_sigaction = handler,
                             .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER | SA_RESTART};
  sigaction(number, &action, NULL);
}

void evidence_install(struct server *server) {
  handlers_server = server;
  stack_t stack = {.ss_size = SIGNAL_STACK_BYTES};
  stack.ss_sp =
      mmap(NULL, stack.ss_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (stack.ss_sp == MAP_FAILED || sigaltstack(&stack, NULL) < 0)
    server_fail("cannot set up a signal stack");
  for (uint32_t i = 0; i < COUNT_OF(crash_signals); i++)
    handle(crash_signals[i], on_crash);
  handle(KRAKEN_VERDICT_SIGNAL, on_verdict);
}

void evidence_add_text(struct server *server, const char *text) {
  struct kraken_evidence *evidence = &server->engine->evidence;
  server->channel->watch.patient = true; // a report takes time to print
  for (; *text && evidence->report_size < sizeof evidence->report; text++)
    evidence->report[evidence->report_size++] = *text;
}
