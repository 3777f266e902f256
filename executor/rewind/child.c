// This file is the rewind child's loop, and its handler for trapped system calls.
#include "rewind/child.h"

#include "forkserver/crash_handler.h"
#include "forkserver/kernel.h"
#include "forkserver/leftovers.h"
#include "forkserver/outcome.h"
#include "rewind/filter.h"

#include <signal.h>
#include <ucontext.h>

enum { SENT_BY_SECCOMP = 1, WARM_UP_RUNS = 3 };
enum { RSEQ_UNREGISTER = 1, RSEQ_SIGNATURE = 0x53053053, RSEQ_LEAST_BYTES = 32 };

// From glibc 2.35 on, these say where each thread's area for restartable sequences lies.
extern const ptrdiff_t rseq_offset __asm__("__rseq_offset") __attribute__((weak));
extern const unsigned rseq_size __asm__("__rseq_size") __attribute__((weak));

static struct rewinder *handlers_rewinder; // signal handlers take no context

static bool perform(struct rewinder *r, struct call *call) {
  if (call->number == SYS_prlimit64 && !call->arguments[2]) // a query
    return call_execute(call), true;
  if (call->number == SYS_sigaltstack && !call->arguments[0]) {
    if (call_execute(call) == 0 && call->arguments[1])
      ((stack_t *)call->arguments[1])->ss_flags = 0; // only this handler is on that stack
    return true;
  }
  return shadow_perform(&r->snapshot, r->sanitizer_code, call) ||
         mappings_perform(&r->mappings, call) || descriptors_perform(&r->descriptors, call) ||
         signals_perform(&r->signals, call);
}

static void end_run(struct server *server) {
  void *unused = NULL;
  coroutine_switch(&unused, server->rewinder->loop);
}

void rewinder_end_run(struct server *server, long refused) {
  images_flush(&server->images);
  server->rewinder->refused = refused;
  server->rewinder->status = 0;
  end_run(server);
}

// A refused call was not executed, so the run can be rewound like one that has ended.
static void on_trap(int number, siginfo_t *info, void *context) {
  struct rewinder *r = handlers_rewinder;
  greg_t *at = ((ucontext_t *)context)->uc_mcontext.gregs;
  struct call call = {
      .number = info->si_code == SENT_BY_SECCOMP ? info->si_syscall : SYS_kill,
      .arguments = {at[REG_RDI], at[REG_RSI], at[REG_RDX], at[REG_R10], at[REG_R8], at[REG_R9]},
      .instruction = (uintptr_t)at[REG_RIP],
  };
  bool exits = call.number == SYS_exit_group || call.number == SYS_exit;
  if (!exits && perform(r, &call)) {
    at[REG_RAX] = call.result;
    return;
  }
  bool aborts = call.number == SYS_tgkill && call.arguments[2] == SIGABRT;
  if (!exits && !(aborts && crash_handler_is_known_abort(r->server, at)))
    r->refused = call.number;
  r->status = (int)(call.arguments[0] & 0xff) << 8;
  end_run(r->server);
}

// The kernel owns parts of that area, and newer ones kill a process that writes them, as a rewind
// would. The length must be the one that glibc registered, which it may have rounded up.
static bool leave_rseq(void) {
  if (!&rseq_size || !rseq_size)
    return true;
  const char *thread = NULL;
  __asm__("mov %%fs:0, %0" : "=r"(thread));
  uint32_t rounded = (rseq_size + RSEQ_LEAST_BYTES - 1) & -RSEQ_LEAST_BYTES;
  return KERNEL(rseq, thread + rseq_offset, rounded, RSEQ_UNREGISTER, RSEQ_SIGNATURE) == 0 ||
         KERNEL(rseq, thread + rseq_offset, rseq_size, RSEQ_UNREGISTER, RSEQ_SIGNATURE) == 0;
}

static bool set_up(struct rewinder *r) {
  handlers_rewinder = r;
  r->server->survive = end_run;
  stack_t stack = {.ss_sp = r->signal_stack, .ss_size = sizeof r->signal_stack};
  // The program's own handlers poison their frames on that stack, and may never return.
  struct range handlers = {(uintptr_t)stack.ss_sp, (uintptr_t)stack.ss_sp + stack.ss_size};
  struct sigaction action = {.sa_sigaction = on_trap,
                             .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER};
  __asm__("stmxcsr %0; fnstcw %1" : "=m"(r->sse_control), "=m"(r->x87_control));
  mappings_begin(&r->mappings, &r->snapshot);
  signals_begin(&r->signals);
  return leave_rseq() && libc()->sigaltstack(&stack, NULL) == 0 &&
         libc()->sigaction(SIGSYS, &action, NULL) == 0 && descriptors_begin(&r->descriptors) &&
         snapshot_take(&r->snapshot, FD_PAGEMAP) && snapshot_add_shadow(&r->snapshot, handlers) &&
         filter_install(r->descriptors.first_own, FD_PAGEMAP, socket_hooks());
}

// This returns false if the process cannot go on to another.
static bool run_once(struct rewinder *r, struct bytes input) {
  deliver_input(&r->server->delivery, input, !r->descriptors.names_changed);
  r->descriptors.names_changed = false;
  leftovers_remove();
  r->refused = -1;
  // The kernel resets both for a signal handler, which is where the last run was left.
  __asm__ volatile("ldmxcsr %0; fldcw %1" : : "m"(r->sse_control), "m"(r->x87_control));
  coroutine_switch(&r->loop, r->program);

  signals_undo(&r->signals);
  descriptors_undo(&r->descriptors);
  mappings_undo(&r->mappings);
  r->snapshot.faults += r->mappings.own_faults;
  r->mappings.own_faults = 0;
  return snapshot_restore(&r->snapshot);
}

static void stop_with_request(struct rewinder *r, enum child_request child_request) {
  r->child_request = child_request;
  KERNEL(kill, KERNEL(getpid, 0), SIGSTOP);
  r->descriptors.names_changed = true; // a fork may have replaced the input file
}

static void serve_runs(void *argument) {
  struct rewinder *r = argument;
  struct engine *engine = r->server->engine;
  if (!set_up(r)) {
    r->selfcheck.fallback = KRAKEN_FALLBACK_UNSUPPORTED;
    kernel_exit(0);
  }
  for (bool is_usable = true; is_usable;) {
    const struct run *run = engine_next(engine);
    if (!run) {
      stop_with_request(r, REQUEST_NONE);
      continue;
    }
    uint64_t start = cpu_ticks();
    is_usable = run_once(r, run->input);
    r->ticks = r->snapshot.restores > WARM_UP_RUNS ? cpu_ticks() - start : 0;
    if (r->refused >= 0)
      stop_with_request(r, REQUEST_REDO);
    else if (engine->crash.info.signal)
      engine_finish_run(engine, KRAKEN_CRASHED);
    else if (selfcheck_count_run(&r->selfcheck) && !run->traced)
      stop_with_request(r, REQUEST_CHECK);
    else
      engine_finish_run(engine, outcome_of_exit(r->server, r->status));
  }
  kernel_exit(0);
}

void rewinder_serve(struct rewinder *r) {
  coroutine_switch(&r->program, coroutine_prepare(r->stack + sizeof r->stack, serve_runs, r));
}
