// The engine library's entry: maps the shared memory, and hands the runtime its hooks.
#include "engine/custom.h"
#include "forkserver/evidence.h"
#include "forkserver/own_loop.h"
#include "forkserver/server.h"

#include <errno.h>

static struct server server;
static struct kraken_hooks hooks;

static void add_image(void *context, struct kraken_image *image) {
  image->hooks = &hooks;
  images_add(&server.images, server.engine, image);
}

static void serve(void *context, const struct kraken_harness *harness) {
  server.loops = harness && !harness->run;
  server.harness = server.loops ? NULL : harness;
  server.channel->trace.read_input |= server.harness != NULL;
  server_serve(&server);
}

static void sanitizer_text(void *context, const char *text) { evidence_add_text(&server, text); }

static uint32_t at_most_an_input(size_t size) {
  return size < KRAKEN_MAX_INPUT ? (uint32_t)size : KRAKEN_MAX_INPUT;
}

static size_t mutate(void *context, uint8_t *data, size_t size, size_t capacity) {
  return custom_assist(server.engine, data, at_most_an_input(size), at_most_an_input(capacity));
}

static int next_run(void *context, uint32_t most_runs) { return own_loop_next(&server, most_runs); }

static const uint8_t *input(void *context, size_t *size) {
  server.channel->trace.read_input = true;
  *size = server.engine->executor.run.input.size;
  return server.engine->executor.run.input.data;
}

__attribute__((visibility("default"))) const struct kraken_hooks *kraken_attach(uint32_t abi) {
  errno = EPROTO;
  if (abi > KRAKEN_ABI)
    server_fail("the target was built by a newer Kraken; upgrade this one");
  server_attach(&server);
  hooks = (struct kraken_hooks){
      .context = &server.engine->search.tracer,
      .add_image = add_image,
      .serve = serve,
      .sanitizer_text = sanitizer_text,
      .compare = tracer_integers,
      .compare_cases = tracer_cases,
      .compare_bytes = tracer_buffers,
      .mutate = mutate,
      .next_run = next_run,
      .input = input,
  };
  return &hooks;
}
