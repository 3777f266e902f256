// This file maps what a forkserver shares with its worker and its children.
#include "forkserver/kernel.h"
#include "forkserver/server.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CALIBRATION_NS = 200000 };

void *server_map(int descriptor, int protection) {
  struct stat status;
  void *memory = MAP_FAILED;
  if (fstat(descriptor, &status) == 0)
    memory = mmap(NULL, (size_t)status.st_size, protection, MAP_SHARED, descriptor, 0);
  if (memory == MAP_FAILED)
    server_fail("cannot map the fuzzer's shared memory");
  return memory;
}

// The result is in units of 2^-20. Being preempted between two readings can only lower a trial's
// result.
static uint64_t measure_ns_per_tick(void) {
  uint64_t best = 1;
  for (int trial = 0; trial < 3; trial++) {
    uint64_t first_tick = cpu_ticks(), start = kernel_clock_ns(CLOCK_MONOTONIC), elapsed = 0;
    while (elapsed < CALIBRATION_NS)
      elapsed = kernel_clock_ns(CLOCK_MONOTONIC) - start;
    uint64_t result = (elapsed << 20) / (cpu_ticks() - first_tick);
    best = result > best ? result : best;
  }
  return best;
}

void server_attach(struct server *server) {
  server->channel = server_map(KRAKEN_FD_CHANNEL, PROT_READ | PROT_WRITE);
  errno = EPROTO;
  if (server->channel->magic != KRAKEN_MAGIC || server->channel->version != KRAKEN_VERSION)
    server_fail("the engine and the worker are from different releases; reinstall Kraken");
  const struct kraken_shared_corpus *shared_corpus = server_map(KRAKEN_FD_SHARED_CORPUS, PROT_READ);
  // The forkserver keeps the descriptors of the channel and the engine, for preload/activate.c.
  int engine_file = memfd_create("kraken-engine", 0);
  if (ftruncate(engine_file, sizeof *server->engine) < 0 || dup2(engine_file, FD_ENGINE) < 0)
    server_fail("cannot create the engine's memory");
  close(engine_file);
  server->engine = server_map(FD_ENGINE, PROT_READ | PROT_WRITE);
  for (int descriptor = KRAKEN_FD_CHANNEL; descriptor <= KRAKEN_FD_INPUT; descriptor++)
    fcntl(descriptor, F_SETFD, FD_CLOEXEC);
  server->delivery.path = server->channel->setup.input_path;
  server->delivery.option_index = server->channel->setup.option_index;
  engine_init(server->engine, server->channel, shared_corpus, measure_ns_per_tick());
}

volatile bool *server_mark_process(void) {
  bool *flag = mmap(NULL, KRAKEN_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (flag == MAP_FAILED)
    server_fail("cannot map memory");
  madvise(flag, KRAKEN_PAGE, MADV_WIPEONFORK);
  *flag = true;
  return flag;
}
