#include "forkserver/evidence.h"

#include "engine/faults.h"
#include "forkserver/kernel.h"
#include "forkserver/stack.h"
#include "preload/preload.h"

#include <signal.h>
#include <ucontext.h>

// Whoever holds the lock may have been killed, so the wait for it has an end.
enum { LONGEST_RECORDING_MS = 200 };

static bool try_lock(struct engine *engine) {
  return !__atomic_exchange_n(&engine->is_recording, true, __ATOMIC_SEQ_CST);
}

static void lock(struct engine *engine) {
  for (int waited_ms = 0; !try_lock(engine) && waited_ms < LONGEST_RECORDING_MS; waited_ms++)
    KERNEL(poll, 0, 0, 1);
}

static void unlock(struct engine *engine) {
  __atomic_store_n(&engine->is_recording, false, __ATOMIC_SEQ_CST);
}

void evidence_await_recording(struct server *server) {
  lock(server->engine);
  unlock(server->engine);
}

static void record_stack(struct server *server, int number, const greg_t *registers) {
  if (number != SIGABRT || !exceptions_record_throw(server, registers))
    stack_record(server, registers);
}

static void record_place(struct server *server, const struct crash *crash) {
  struct kraken_evidence *evidence = &server->engine->evidence;
  evidence->address = crash->address;
  evidence->stack_exhausted = crash->stack_exhausted;
  record_stack(server, crash->signal, crash->registers);
}

// Whether the program is only giving up, after jumping out of its handler for an earlier signal.
static bool follows_handled_signal(const struct engine *engine, const struct crash *crash) {
  bool is_raised_again = engine->handled.signal == (uint32_t)crash->signal;
  return engine->handled.signal && crash->was_sent && !engine->evidence.report_size &&
         (engine->handled.is_unexpected || (is_raised_again && crash->signal != SIGABRT));
}

void evidence_record_crash(struct server *server, const struct crash *crash) {
  struct engine *engine = server->engine;
  server->channel->watch.patient = true;
  lock(engine);
  if (!engine->evidence.signal && follows_handled_signal(engine, crash)) {
    engine->evidence.signal = engine->handled.signal;
  } else if (!engine->evidence.signal) {
    engine->evidence.signal = crash->signal;
    engine->evidence.in_child = !server_is_run_process(server);
    record_place(server, crash);
  }
  unlock(engine);
  images_flush(&server->images);
}

void evidence_note_handled(struct server *server, const struct crash *crash) {
  struct engine *engine = server->engine;
  if (!server_is_run_process(server) || !try_lock(engine))
    return;
  if (!engine->evidence.signal) {
    record_place(server, crash);
    // Generated code, which is in no object, does use faults for its checks.
    bool is_in_object = engine->evidence.frames[0].object != KRAKEN_NONE;
    engine->handled = (struct handled_signal){
        .signal = (uint32_t)crash->signal, .is_unexpected = crash->is_unexpected && is_in_object};
  }
  unlock(engine);
}

void evidence_note_childs_death(struct server *server, int number) {
  if (server->engine->evidence.signal)
    return;
  ucontext_t here;
  struct crash crash = {.signal = number};
  getcontext(&here);
  bytes_move(crash.registers, here.uc_mcontext.gregs, sizeof crash.registers);
  evidence_record_crash(server, &crash);
  server->engine->evidence.in_child = true;
}

void evidence_note_harness_exit(struct server *server) {
  struct engine *engine = server->engine;
  if (!server->harness || !server_is_run_process(server) || !try_lock(engine))
    return;
  if (!engine->evidence.signal && !engine->handled.is_unexpected) {
    ucontext_t here;
    getcontext(&here);
    stack_record(server, here.uc_mcontext.gregs);
    faults_note_exit(engine);
  }
  unlock(engine);
}

bool evidence_can_survive(struct server *server) {
  return server->survive && KERNEL(gettid, 0) == server->channel->watch.pid &&
         server->engine->executor.phase == ENGINE_WAITING && faults_is_familiar(server->engine);
}

bool evidence_is_familiar_abort(struct server *server, const greg_t *registers) {
  server->engine->evidence.signal = SIGABRT;
  record_stack(server, SIGABRT, registers);
  if (evidence_can_survive(server))
    return images_flush(&server->images), true;
  engine_clear_evidence(server->engine);
  return false;
}

bool evidence_verdict_applies(const struct server *server) {
  const struct kraken_watch *watch = &server->channel->watch;
  return watch->verdict_for == watch->clock && server->is_in_run &&
         server->engine->executor.phase == ENGINE_WAITING;
}

// A system call that was interrupted may return early, and the run then end as if all were well.
static bool is_in_system_call(const greg_t *registers) {
  // The instruction leaves its return address in RCX. A call to be restarted is backed up to it.
  return registers[REG_RCX] == registers[REG_RIP] || registers[REG_RCX] == registers[REG_RIP] + 2;
}

void evidence_record_verdict(struct server *server, const greg_t *registers) {
  static uint64_t marked_run;
  struct engine *engine = server->engine;
  const struct kraken_watch *watch = &server->channel->watch;
  bool goes_on = false;
  lock(engine);
  // If a child or another thread has crashed, that is why the run is stuck, and its stack is kept.
  if (!engine->evidence.signal && marked_run == watch->clock) {
    stack_find_loop(server);
  } else if (!engine->evidence.signal) {
    engine->handled = (struct handled_signal){0};
    engine->evidence.address = engine->evidence.stack_exhausted = 0;
    engine->evidence.in_child = !server_is_run_process(server);
    stack_record(server, registers);
    goes_on = watch->verdict == KRAKEN_TIMED_OUT && watch->patient && !is_in_system_call(registers);
  }
  unlock(engine);
  if (goes_on) {
    marked_run = watch->clock;
    stack_mark(server);
    return;
  }
  images_flush(&server->images);
  if (!server_is_run_process(server))
    KERNEL(kill, watch->pid, SIGKILL);
  kernel_exit(1);
}

void evidence_add_text(struct server *server, const char *text) {
  struct kraken_evidence *evidence = &server->engine->evidence;
  server->channel->watch.patient = true; // a report takes time to print
  for (; *text && evidence->report_size < sizeof evidence->report; text++)
    evidence->report[evidence->report_size++] = *text;
}
