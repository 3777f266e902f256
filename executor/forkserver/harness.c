// This file calls a harness's functions, and tells the sanitizers when it does.
#include "forkserver/harness.h"

#include "forkserver/kernel.h"
#include "forkserver/sanitizers.h"

#include <fcntl.h>

void harness_set_up(struct server *server) {
  const struct kraken_harness *harness = server->harness;
  struct kraken_setup *setup = &server->channel->setup;
  server->engine->search.stages.custom_mutator.has_mutator = harness->mutate;
  server->engine->search.stages.custom_mutator.has_cross_over = harness->cross_over;
  if (!harness->initialise || setup->late_setup)
    return;
  uint32_t threads = server_count_threads();
  harness->initialise();
  if (server_count_threads() > threads || fcntl(KRAKEN_FD_CONTROL, F_GETFD) < 0) {
    setup->late_setup = true;
    kernel_exit(0);
  }
}

void harness_set_up_late(struct server *server) {
  if (!server->channel->setup.late_setup || !server->harness->initialise)
    return;
  server->channel->watch.setting_up = true;
  sanitizers_enter_target();
  server->harness->initialise();
  sanitizers_leave_target();
  images_flush(&server->images);
  engine_discard_run(server->engine);
  server->channel->watch.setting_up = false;
}

// The run may be made again, so its input is left as it is.
static void mutate(const struct kraken_harness *harness, struct custom_mutator *state,
                   struct bytes input) {
  size_t capacity = state->mutation.capacity;
  state->rng.state = hash_mix(1, state->seed);
  bytes_move(state->data, input.data, input.size);
  sanitizers_enter_target();
  if (state->crosses)
    state->size = harness->cross_over(input.data, input.size, state->other.data, state->other.size,
                                      state->data, capacity, state->seed);
  else
    state->size = harness->mutate(state->data, input.size, capacity, state->seed);
  sanitizers_leave_target();
}

int harness_call(struct server *server, const struct run *run) {
  if (run->is_mutation)
    return mutate(server->harness, &server->engine->search.stages.custom_mutator, run->input), 0;
  struct bytes input = server->delivery.current;
  if (!server->channel->setup.sanitizers)
    return server->harness->run(input.data, input.size);
  server->engine->crash.info.report_size = 0; // or earlier runs' warnings would crowd out a report
  return sanitizers_run_harness(server->harness, input, &server->channel->watch);
}
