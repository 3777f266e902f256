// This file is the program's side of afl/handover.h, and what both sides do to set up an engine.
#include "afl/afl.h"
#include "afl/handover.h"
#include "forkserver/kernel.h"
#include "preload/preload.h"

#include <fcntl.h>
#include <sys/shm.h>

static struct afl_handover *handover;

void *afl_attach_segment(const char *variable, void *place) {
  const char *id = getenv(variable);
  void *memory = shmat(id ? (int)strtol(id, NULL, 10) : -1, place, place ? SHM_REMAP : 0);
  if ((intptr_t)memory == -1)
    server_fail("cannot attach AFL++'s shared memory");
  return memory;
}

void afl_register(struct server *server, const char *program, uint32_t map_size,
                  struct bytes dictionary) {
  struct engine *engine = server->engine;
  afl_attach_segment("__AFL_SHM_ID", engine->coverage.counters);
  struct kraken_module module = {.edge_count = map_size};
  snprintf(module.path, sizeof module.path, "%s", program);
  server->channel->modules[0] = module;
  server->channel->module_count = 1;
  server->afl_map_size = map_size;
  coverage_add_module(&engine->coverage, &module);
  bytes_fill(engine->coverage.counters, 0, map_size); // what came before a run is no input's doing
  search_add_target_tokens(&engine->search, dictionary.data, dictionary.size);
  search_disable(&engine->search, KRAKEN_COMPARISONS | KRAKEN_VALUE_PROFILE);
}

__attribute__((constructor)) static void announce_library(void) {
  if (!getenv(AFL_PRELOAD_VARIABLE) || fcntl(AFL_FD_CONTROL, F_GETFD) < 0 ||
      fcntl(AFL_FD_HANDOVER, F_GETFD) < 0)
    return;
  handover = server_map(AFL_FD_HANDOVER, PROT_READ | PROT_WRITE);
  handover->is_before_main = true;
}

static void take_over(struct server *server, const char *program) {
  handover->is_taken = true;
  server->is_in_run = false;
  server->channel->watch.pid = 0;
  munmap(server->engine, sizeof *server->engine);
  munmap(server->channel, sizeof *server->channel);
  dup2(AFL_FD_SHARED_CORPUS, KRAKEN_FD_SHARED_CORPUS);
  server_attach(server);
  afl_register(server, program, handover->map_size,
               (struct bytes){handover->dictionary, handover->dictionary_size});
  munmap(handover, sizeof *handover);
  for (int descriptor = AFL_FD_REPORT; descriptor <= AFL_FD_HANDOVER; descriptor++)
    close(descriptor);
  preload_leave_afl_forkserver();
  server->delivery.kind = DELIVER_FILE;
  server_serve(server);
}

void afl_handover_before_main(const char *program) {
  if (!handover)
    return;
  if (!active_server->is_in_run) {
    handover->is_before_main = false;
  } else if (handover->is_offered) {
    // Constructors may have started threads, which no fork from here on would have.
    if (server_count_threads() > 1)
      kernel_exit(0);
    take_over(active_server, program);
  }
}
