// This file adds an input's options to the arguments of main(). The C library calls main() after
// the forkserver has started, so this happens in each run, and a target needs no rebuild for it.
#include "afl/handover.h"
#include "engine/option_input.h"
#include "forkserver/kernel.h"
#include "libfuzzer/libfuzzer.h"
#include "preload/preload.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>

typedef int main_function(int count, char **words, char **environment);

static main_function *targets_main;

// The words and their text are in the run's private memory, which a rewind restores.
static struct {
  uint32_t count, text_size;
  char text[1 << 16];
  char *words[KRAKEN_MAX_ARGUMENTS + 2 * KRAKEN_MAX_PARTS + 1];
} line;

static void append(struct bytes text) {
  uint32_t size = min_u32(text.size, sizeof line.text - 1 - line.text_size);
  bytes_move(line.text + line.text_size, text.data, size);
  line.text_size += size;
}

static char *start_word(void) { return line.text + line.text_size; }

// The text starts as zeros, so a word is ended by stepping over one.
static void end_word(void) { line.text_size += line.text_size < sizeof line.text - 1; }

static void append_path(const char *input_path, const char *suffix) {
  append(bytes_of_string(input_path));
  append(bytes_of_string(suffix));
}

static void add_option(struct bytes option, const char *input_path) {
  struct bytes name = option_name(option);
  line.words[line.count++] = start_word();
  append(name);
  if (name.size < option.size && option.data[name.size] == OPTION_SEPARATE) {
    end_word();
    line.words[line.count++] = start_word();
  }
  if (option_names_file(option, OPTION_SECOND_FILE))
    append_path(input_path, KRAKEN_SECOND_SUFFIX);
  else if (option_names_file(option, OPTION_OUTPUT_FILE))
    append_path(input_path, KRAKEN_OUTPUT_SUFFIX);
  else
    append(option_value(option));
  end_word();
}

// The file is removed before the next run, with all else that a run leaves in the scratch folder.
static void write_second_file(struct bytes content, const char *input_path) {
  const char *path = start_word();
  append_path(input_path, KRAKEN_SECOND_SUFFIX);
  end_word();
  long file = KERNEL(open, path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, S_IRUSR | S_IWUSR);
  KERNEL(write, file, content.data, content.size);
  KERNEL(close, file);
}

static int start_main(int count, char **words, char **environment) {
  afl_handover_before_main(words[0]);
  libfuzzer_take_over();
  const struct server *server = active_server;
  if (!server || !server->delivery.option_index ||
      server->delivery.parts.count <= PART_FIRST_OPTION || count > KRAKEN_MAX_ARGUMENTS)
    return targets_main(count, words, environment);
  const struct delivery *delivery = &server->delivery;
  uint32_t before = min_u32(delivery->option_index, (uint32_t)count);
  for (line.count = 0; line.count < before; line.count++)
    line.words[line.count] = words[line.count];
  for (uint32_t i = PART_FIRST_OPTION; i < delivery->parts.count; i++)
    add_option(delivery->parts.items[i], delivery->path);
  for (int i = (int)before; i < count; i++)
    line.words[line.count++] = words[i];
  if (options_use_second_file(&delivery->parts))
    write_second_file(delivery->parts.items[PART_SECOND_FILE], delivery->path);
  if (server->channel->setup.keeps_stdout)
    KERNEL(dup2, STDERR_FILENO, STDOUT_FILENO);
  return targets_main((int)line.count, line.words, environment);
}

typedef int start_function(main_function *main, int count, char **words, void (*init)(void),
                           void (*fini)(void), void (*loader_fini)(void), void *stack_end);

EXPORT start_function start_program __asm__("__libc_start_main");

int start_program(main_function *main, int count, char **words, void (*init)(void),
                  void (*fini)(void), void (*loader_fini)(void), void *stack_end) {
  start_function *start = dlsym(RTLD_NEXT, "__libc_start_main");
  targets_main = main;
  return start(start_main, count, words, init, fini, loader_fini, stack_end);
}
