// This file finds the counters in objects that were built with -fsanitize=fuzzer.
#include "engine/bytes.h"
#include "forkserver/elf_file.h"
#include "libfuzzer/libfuzzer.h"

const struct kraken_hooks *libfuzzer_hooks;
uint8_t libfuzzer_gate;

static struct kraken_image images[KRAKEN_MAX_MODULES];
static uint32_t image_count;

static bool is_added(const uint8_t *counters) {
  for (uint32_t i = 0; i < image_count; i++)
    if (images[i].counters.start == counters)
      return true;
  return false;
}

static int add_module(struct dl_phdr_info *info, size_t size, void *unused) {
  struct elf_file file = elf_open(&(struct object){.bias = info->dlpi_addr, info->dlpi_name});
  struct extent counters = elf_section(&file, "__sancov_cntrs");
  struct extent pcs = elf_section(&file, "__sancov_pcs");
  elf_close(&file);
  // What our compilers build has padding among its counters, and registers itself.
  bool is_clangs = counters.size && counters.size * sizeof(struct kraken_pc) == pcs.size;
  if (!is_clangs || is_added(counters.start) || image_count == COUNT_OF(images))
    return 0;
  images[image_count] = (struct kraken_image){
      .abi = KRAKEN_ABI,
      .gate = &libfuzzer_gate,
      .counters = {.start = counters.start, .end = counters.start + counters.size},
      .pcs = (const struct kraken_pc *)pcs.start,
      .pcs_end = (const struct kraken_pc *)(pcs.start + pcs.size),
  };
  libfuzzer_hooks->add_image(libfuzzer_hooks->context, &images[image_count++]);
  return 0;
}

void libfuzzer_add_modules(void) { dl_iterate_phdr(add_module, NULL); }
