#include "forkserver/evidence.h"

#include "forkserver/kernel.h"
#include "forkserver/objects.h"

#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>
#include <unwind.h>

enum {
  SIGNAL_STACK_BYTES = 1 << 18,
  // A fault this near the stack pointer is a push, or a new frame's local variable.
  STACK_SLACK_BELOW = 1 << 12,
  STACK_SLACK_ABOVE = 1 << 16,
};

static const int crash_signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS};

static struct server *handlers_server; // signal handlers take no context

struct walk {
  struct server *server;
  bool reached_target; // past the handler's own frames
  uintptr_t biases[KRAKEN_MAX_OBJECTS];
  uintptr_t starts[KRAKEN_MAX_FRAMES]; // of each frame's function
};

bool evidence_is_crash_signal(int number) {
  for (uint32_t i = 0; i < COUNT_OF(crash_signals); i++)
    if (crash_signals[i] == number)
      return true;
  return false;
}

static struct kraken_frame locate(struct walk *walk, uintptr_t address) {
  struct kraken_evidence *evidence = &walk->server->engine->evidence;
  struct kraken_frame unknown = {.offset = address, .object = KRAKEN_NONE};
  struct object object;
  if (!object_at(address, &object))
    return unknown;
  uint32_t index = 0;
  while (index < evidence->object_count && walk->biases[index] != object.bias)
    index++;
  if (index == KRAKEN_MAX_OBJECTS)
    return unknown;
  if (index == evidence->object_count) {
    walk->biases[index] = object.bias;
    object_path(&object, evidence->objects[evidence->object_count++]);
  }
  return (struct kraken_frame){.offset = address - object.bias, .object = index};
}

// Deep stacks repeat a few functions, and the full search is long.
static bool is_instrumented(const struct walk *walk, uintptr_t start) {
  const struct kraken_evidence *evidence = &walk->server->engine->evidence;
  for (uint32_t i = 0; i < evidence->frame_count; i++)
    if (walk->starts[i] == start)
      return evidence->frames[i].instrumented;
  return images_have_function(&walk->server->images, start);
}

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *argument) {
  struct walk *walk = argument;
  struct kraken_evidence *evidence = &walk->server->engine->evidence;
  int interrupted = 0;
  uintptr_t address = _Unwind_GetIPInfo(context, &interrupted);
  walk->reached_target |= interrupted;
  if (!walk->reached_target)
    return _URC_NO_REASON;
  if (!address || evidence->frame_count >= KRAKEN_MAX_FRAMES)
    return _URC_END_OF_STACK;
  // A return address is one past its call.
  struct kraken_frame frame = locate(walk, interrupted ? address : address - 1);
  uintptr_t start = _Unwind_GetRegionStart(context);
  frame.instrumented = frame.object != KRAKEN_NONE && is_instrumented(walk, start);
  walk->starts[evidence->frame_count] = start;
  evidence->frames[evidence->frame_count++] = frame;
  return _URC_NO_REASON;
}

// Exiting, not dying of the signal, spares the machine a core dump.
static _Noreturn void leave(void) { kernel_exit(1); }

static _Noreturn void record_stack_and_leave(struct server *server) {
  static bool entered;
  // A broken stack can crash the unwinder, and two threads can die at once.
  if (!__atomic_exchange_n(&entered, true, __ATOMIC_SEQ_CST)) {
    images_flush(&server->images);
    server->engine->evidence.frame_count = server->engine->evidence.object_count = 0;
    struct walk walk = {.server = server};
    _Unwind_Backtrace(add_frame, &walk);
  }
  leave();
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
    if ((number == SIGSEGV || number == SIGBUS) && info->si_code > 0)
      note_memory_fault(evidence, (uintptr_t)info->si_addr,
                        ((ucontext_t *)context)->uc_mcontext.gregs);
  }
  record_stack_and_leave(server);
}

// The host's signal can arrive late, when the run that it meant is over.
static void on_verdict(int number, siginfo_t *info, void *context) {
  const struct kraken_watch *watch = &handlers_server->channel->watch;
  if (watch->verdict_for == watch->clock && getpid() == watch->pid &&
      handlers_server->engine->executor.phase == ENGINE_WAITING)
    record_stack_and_leave(handlers_server);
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
