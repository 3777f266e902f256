// The bug is behind a subcommand, and an option that argp parses for that subcommand alone.
#include "tool.h"

#include <argp.h>

static int is_deep;
static char *path;

static error_t parse(int key, char *value, struct argp_state *state) {
  if (key == ARGP_KEY_ARG)
    path = value;
  else if (key == 'd')
    is_deep = 1;
  else if (key != 's')
    return ARGP_ERR_UNKNOWN;
  return 0;
}

static int repair(int argc, char **argv) {
  static const struct argp_option options[] = {
      {"deep", 'd', NULL, 0, "Look harder.", 0}, {"suffix", 's', "TEXT", 0, "Not used.", 0}, {0}};
  argp_parse(&(struct argp){.options = options, .parser = parse}, argc, argv, 0, NULL, NULL);
  char text[256];
  read_text(path, text, sizeof text);
  if (is_deep && text[0] == '!')
    abort();
  return 0;
}

static int count(int argc, char **argv) {
  char text[256];
  read_text(argv[argc - 1], text, sizeof text);
  count_words(text);
  return 0;
}

static const struct {
  const char *name;
  int (*run)(int argc, char **argv);
} commands[] = {{"count", count}, {"repair", repair}};

int main(int argc, char **argv) {
  for (size_t i = 0; argc > 2 && i < sizeof commands / sizeof *commands; i++)
    if (strcmp(argv[1], commands[i].name) == 0)
      return commands[i].run(argc - 1, argv + 1);
  fputs("usage: subcommand COMMAND FILE\n", stderr);
  return 2;
}
