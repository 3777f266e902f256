#include "forkserver/harness.h"

#include "forkserver/kernel.h"
#include "forkserver/sanitizers.h"

#include <fcntl.h>

void harness_set_up(struct server *server) {
  const struct kraken_harness *harness = server->harness;
  struct kraken_setup *setup = &server->channel->setup;
  server->engine->custom.has_mutator = harness->mutate;
  server->engine->custom.has_cross_over = harness->cross_over;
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
static void mutate(const struct kraken_harness *harness, struct custom *custom,
                   struct bytes input) {
  size_t capacity = custom->tools.capacity;
  custom->rng.state = hash_mix(1, custom->seed);
  bytes_move(custom->data, input.data, input.size);
  sanitizers_enter_target();
  if (custom->crosses)
    custom->size = harness->cross_over(input.data, input.size, custom->other.data,
                                       custom->other.size, custom->data, capacity, custom->seed);
  else
    custom->size = harness->mutate(custom->data, input.size, capacity, custom->seed);
  sanitizers_leave_target();
}

int harness_call(struct server *server, const struct run *run) {
  if (run->is_mutation)
    return mutate(server->harness, &server->engine->custom, run->input), 0;
  if (!server->channel->setup.sanitizers)
    return server->harness->run(run->input.data, run->input.size);
  server->engine->evidence.report_size = 0; // or earlier runs' warnings would crowd out a report
  return sanitizers_run_harness(server->harness, run->input, &server->channel->watch);
}
