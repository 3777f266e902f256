// This file attaches the engine to a Python interpreter, and adds its modules and extensions.
#include "libfuzzer/libfuzzer.h"
#include "python/python.h"

#include <dlfcn.h>

// This attaches the engine, and returns its hooks.
EXPORT const struct kraken_hooks *kraken_python_attach(void) {
  libfuzzer_hooks = kraken_attach(KRAKEN_ABI);
  preload_collect_reports(attached_server());
  for (struct kraken_image *image; (image = python_take_waiting_image());)
    libfuzzer_hooks->add_image(libfuzzer_hooks->context, image);
  return libfuzzer_hooks;
}

static void (*after_fork)(void);

// Python sees to the forks that its own code makes later.
static void on_fork(void) {
  if (after_fork)
    after_fork();
  after_fork = NULL;
}

// A child lacks the script's other threads, and would wait for one of them to take the
// interpreter's lock. So Python must hear of each fork before any of its code runs.
EXPORT void kraken_python_expect_forks(void) {
  void (*before_fork)(void) = dlsym(RTLD_DEFAULT, "PyOS_BeforeFork");
  before_fork();
  after_fork = dlsym(RTLD_DEFAULT, "PyOS_AfterFork_Child");
  pthread_atfork(NULL, NULL, on_fork);
}

// This adds the extensions that clang built and that have not announced themselves.
EXPORT void kraken_python_find_extensions(void) { libfuzzer_add_modules(); }

// This gives the engine a file's tokens: records of a length byte and a token.
EXPORT void kraken_python_add_tokens(const uint8_t *records, size_t size) {
  search_add_target_tokens(&attached_server()->engine->search, records, size);
}

// This gives a source file its place in the coverage map, and returns its first edge.
EXPORT uint32_t kraken_python_add_module(const char *path, const char *printed_path,
                                         const uint8_t id[KRAKEN_ID_BYTES],
                                         const struct kraken_pc *edges, uint32_t edge_count) {
  const struct kraken_image image = {.pcs = edges, .pcs_end = edges + edge_count};
  const struct kraken_module *module =
      images_add_source(attached_server()->engine, &image, path, id);
  python_note_name(module, printed_path);
  return module->first_edge;
}
