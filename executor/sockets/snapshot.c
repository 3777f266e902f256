// This file starts the emulation, and makes the server a forkserver once it has started up.
#include "forkserver/crash_handler.h"
#include "rewind/child.h"
#include "sockets/sockets.h"

#include <sys/prctl.h>

struct emulation emulation;

// This is what the server's start-up has covered. The empty conversation gets the credit for it.
static struct {
  uint32_t feature_count, region_count;
  uint32_t *features, *regions;
} start_up;

static bool was_listening; // at the snapshot

static void *map_shared(size_t size) {
  void *memory = mmap(NULL, size + 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED)
    server_fail("cannot map memory");
  return memory;
}

static void begin(struct server *server) {
  int ends[2];
  next();
  // A server that also takes commands from stdin would otherwise never be idle.
  long no_input = open_silent_pipe(0);
  if (no_input < 0 || KERNEL(socketpair, AF_UNIX, SOCK_SEQPACKET, 0, ends) < 0)
    server_fail("cannot set up the emulated socket");
  const long moves[][2] = {{no_input, 0}, {ends[0], FD_SERVER_END}, {ends[1], FD_CLIENT_END}};
  for (uint32_t i = 0; i < COUNT_OF(moves); i++) {
    KERNEL(dup3, moves[i][0], moves[i][1], i ? O_CLOEXEC : 0);
    KERNEL(close, moves[i][0]);
  }
  server->delivery.kind = DELIVER_MESSAGES;
  emulation.report = &server->channel->server;
  emulation.run = map_shared(sizeof *emulation.run);
  emulation.server = server;
}

static void save_start_up(struct server *server) {
  struct coverage *coverage = &server->engine->coverage;
  const struct features *features = &coverage->discarded;
  images_flush(&server->images);
  coverage_discard(coverage);
  start_up.feature_count = features->count;
  start_up.features = map_shared(features->count * sizeof(uint32_t));
  bytes_move(start_up.features, features->items, features->count * sizeof(uint32_t));
  start_up.regions = map_shared(((size_t)coverage->region_end + features->count) * 4);
  start_up.region_count = coverage_list_regions(coverage, features, start_up.regions);
}

static void credit_start_up(struct coverage *coverage) {
  for (uint32_t i = 0; i < start_up.feature_count; i++)
    coverage->counters[feature_edge(start_up.features[i])] = 1;
  for (uint32_t i = 0; i < start_up.region_count; i++)
    coverage->region_flags[start_up.regions[i]] = 1;
}

static void deliver(struct delivery *delivery, struct bytes input) {
  parts_split(&delivery->parts, input, PARTS_MESSAGES);
  *emulation.run = (struct shared_run){.is_listening = was_listening};
  client_begin(&delivery->parts);
  if (!input.size)
    credit_start_up(&emulation.server->engine->coverage);
}

void snapshot_take_here(void) {
  struct server *server = emulation.server;
  struct kraken_setup *setup = &server->channel->setup;
  // Of several worker processes, the first is fuzzed. The others must never take its client.
  if (__atomic_exchange_n(&emulation.report->has_forkserver, true, __ATOMIC_SEQ_CST))
    for (;;)
      KERNEL(pause, 0);
  emulation.has_snapshot = true;
  emulation.report->forkserver = (int32_t)KERNEL(getpid, 0);
  was_listening = emulation.run->is_listening;
  // Only the supervisor can tell whether a helper process is busy.
  if (supervisor_begin()) {
    emulation_note(KRAKEN_NOTE_HELPERS);
    setup->runner = KRAKEN_RUNNER_FORK;
  }
  emulation.states = images_add_extras(server->engine, STATE_COUNTERS);
  save_start_up(server);
  epoll_sets_save();
  waits_skip_time(0);

  // The forkserver must not run the server's signal handlers, but each run needs them back.
  uint64_t all = UINT64_MAX, on_child[4];
  sigset_t mask = {0};
  KERNEL(rt_sigaction, SIGCHLD, 0, on_child, sizeof all);
  KERNEL(rt_sigprocmask, SIG_SETMASK, &all, &mask, sizeof all);
  KERNEL(prctl, PR_SET_CHILD_SUBREAPER, 1);
  server_serve(server);

  emulation.is_rewound = server->survive;
  mask = crash_handler_unblock(&mask);
  KERNEL(rt_sigaction, SIGCHLD, on_child, 0, sizeof all);
  KERNEL(rt_sigprocmask, SIG_SETMASK, &mask, 0, sizeof all);
  epoll_sets_renew();
  waits_note_progress();
}

void snapshot_need_fork(long system_call) {
  if (emulation.is_rewound)
    rewinder_end_run(emulation.server, system_call);
}

// A fork has only the thread that made it, so the snapshot must come before any other.
static void before_thread(void) {
  if (!emulation.server || emulation.has_snapshot)
    return;
  emulation_note(KRAKEN_NOTE_EARLY_THREAD);
  emulation.server->channel->setup.runner = KRAKEN_RUNNER_FORK;
  snapshot_take_here();
}

static const struct socket_hooks hooks = {begin, deliver, before_thread, supervisor_wait,
                                          supervisor_obey};

const struct socket_hooks *socket_hooks(void) { return &hooks; }
