// This is the engine library's entry. It maps the shared memory, and hands the runtime its hooks.
#include "forkserver/afl_loop.h"
#include "forkserver/crash_handler.h"
#include "forkserver/elf_file.h"
#include "forkserver/server.h"

#include <errno.h>

static struct server server;
static struct kraken_hooks hooks;

struct server *attached_server(void) {
  return &server;
}

static void add_image(void *context, struct kraken_image *image) {
  image->hooks = &hooks;
  images_add(&server.images, server.engine, image);
}

// libFuzzer lets a harness define counters of its own, in this section.
static void add_extra_counters(void) {
  struct elf_file file = elf_open_executable();
  struct extent counters = elf_section(&file, "__libfuzzer_extra_counters");
  elf_close(&file);
  if (counters.size)
    images_copy_after_runs(&server.images, counters.start,
                           images_add_extras(server.engine, (uint32_t)counters.size),
                           counters.size);
}

static void serve(void *context, const struct kraken_harness *harness) {
  if (socket_hooks()) // a server becomes the forkserver when it first waits for its client
    return;
  server.loops = harness && !harness->run;
  if (harness && harness->run) {
    static struct kraken_harness copy; // The original is on the stack, which a run may overwrite.
    copy = *harness;
    server.harness = &copy;
  }
  server.channel->syscall_trace.read_input |= server.harness != NULL;
  server.delivery.kind = server.harness ? DELIVER_ARGUMENTS : DELIVER_FILE;
  if (server.harness)
    add_extra_counters();
  server_serve(&server);
}

static void sanitizer_text(void *context, const char *text) {
  crash_handler_add_text(&server, text);
}

static uint32_t at_most_an_input(size_t size) {
  return size < KRAKEN_MAX_INPUT ? (uint32_t)size : KRAKEN_MAX_INPUT;
}

static size_t mutate(void *context, uint8_t *data, size_t size, size_t capacity) {
  uint32_t room = at_most_an_input(capacity), kept = min_u32(at_most_an_input(size), room);
  if (!server.engine->dispatcher.run.is_mutation || !room)
    return kept;
  return custom_mutator_call_builtin(&server.engine->search.stages.custom_mutator, data, kept,
                                     room);
}

static int next_run(void *context, uint32_t most_runs) { return afl_loop_next(&server, most_runs); }

static const uint8_t *input(void *context, size_t *size) {
  server.channel->syscall_trace.read_input = true;
  *size = server.delivery.current.size;
  return server.delivery.current.data;
}

__attribute__((visibility("default"))) const struct kraken_hooks *kraken_attach(uint32_t abi) {
  errno = EPROTO;
  if (abi > KRAKEN_ABI)
    server_fail("the target was built by a newer Kraken; upgrade this one");
  server_attach(&server);
  if (socket_hooks())
    socket_hooks()->begin(&server);
  hooks = (struct kraken_hooks){
      .context = &server.engine->cmp_trace,
      .add_image = add_image,
      .serve = serve,
      .sanitizer_text = sanitizer_text,
      .compare = cmp_trace_integers,
      .compare_cases = cmp_trace_cases,
      .compare_bytes = cmp_trace_buffers,
      .mutate = mutate,
      .next_run = next_run,
      .input = input,
  };
  return &hooks;
}
