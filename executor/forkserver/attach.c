// The engine library's entry: maps the shared memory, and hands the runtime its hooks.
#include "forkserver/evidence.h"
#include "forkserver/kernel.h"
#include "forkserver/server.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

enum { CALIBRATION_NS = 200000 };

static struct server server;
static struct kraken_hooks hooks;

static void *map_file(int descriptor, int protection) {
  struct stat status;
  void *memory = MAP_FAILED;
  if (fstat(descriptor, &status) == 0)
    memory = mmap(NULL, (size_t)status.st_size, protection, MAP_SHARED, descriptor, 0);
  if (memory == MAP_FAILED)
    server_fail("cannot map the fuzzer's shared memory");
  close(descriptor);
  return memory;
}

// In units of 2^-20. Being preempted between two readings can only lower a trial's result.
static uint64_t measure_ns_per_tick(void) {
  uint64_t best = 1;
  for (int trial = 0; trial < 3; trial++) {
    uint64_t first_tick = __rdtsc(), start = kernel_clock_ns(CLOCK_MONOTONIC), elapsed = 0;
    while (elapsed < CALIBRATION_NS)
      elapsed = kernel_clock_ns(CLOCK_MONOTONIC) - start;
    uint64_t result = (elapsed << 20) / (__rdtsc() - first_tick);
    best = result > best ? result : best;
  }
  return best;
}

static void add_image(void *context, struct kraken_image *image) {
  image->hooks = &hooks;
  images_add(&server.images, server.engine, image);
}

static void serve(void *context, const struct kraken_harness *harness) {
  server.harness = harness;
  server_serve(&server);
}

static void sanitizer_text(void *context, const char *text) { evidence_add_text(&server, text); }

// A program that ends by exit() passes through here, after its own destructors.
__attribute__((destructor)) static void flush_at_exit(void) { images_flush(&server.images); }

__attribute__((visibility("default"))) const struct kraken_hooks *kraken_attach(uint32_t abi) {
  errno = EPROTO;
  if (abi > KRAKEN_ABI)
    server_fail("the target was built by a newer Kraken; upgrade this one");
  server.channel = map_file(KRAKEN_FD_CHANNEL, PROT_READ | PROT_WRITE);
  if (server.channel->magic != KRAKEN_MAGIC || server.channel->version != KRAKEN_VERSION)
    server_fail("the engine and the worker are from different releases; reinstall Kraken");
  const struct kraken_arena *arena = map_file(KRAKEN_FD_ARENA, PROT_READ);
  fcntl(KRAKEN_FD_CONTROL, F_SETFD, FD_CLOEXEC);
  fcntl(KRAKEN_FD_INPUT, F_SETFD, FD_CLOEXEC);

  server.engine = mmap(NULL, sizeof *server.engine, PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (server.engine == MAP_FAILED)
    server_fail("cannot map the engine's memory");
  engine_init(server.engine, server.channel, arena, measure_ns_per_tick());
  hooks = (struct kraken_hooks){
      .context = &server.engine->search.tracer,
      .add_image = add_image,
      .serve = serve,
      .sanitizer_text = sanitizer_text,
      .compare = tracer_integers,
      .compare_cases = tracer_cases,
      .compare_bytes = tracer_buffers,
  };
  return &hooks;
}
