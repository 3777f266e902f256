// This file reports the tables that a probed target passes to getopt and argp, and then calls them.
#include "engine/probe.h"
#include "preload/preload.h"

// getopt is called once for each option, but a table is reported only the first time.
static bool wants_table(const void *table, const void **reported) {
  bool is_new = table && table != *reported;
  *reported = table;
  return is_new && active_server && active_server->channel->batch.kind == KRAKEN_BATCH_PROBE;
}

// `arity` is no_argument, required_argument or optional_argument. `key` is the option's letter.
static void report(uint8_t kind, struct bytes name, int arity, int key) {
  const uint8_t details[] = {(uint8_t)arity, key > ' ' && key < INT8_MAX ? (uint8_t)key : 0};
  probe_report(active_server->channel, kind, name, (struct bytes){details, sizeof details});
}

static void report_letter(int letter, int arity) {
  const uint8_t name = (uint8_t)letter;
  if (letter > ' ' && letter < INT8_MAX)
    report(KRAKEN_STRING_SHORT_OPTION, (struct bytes){&name, 1}, arity, letter);
}

static void report_tables(const char *letters, const struct option *options) {
  static const void *reported_letters, *reported_options;
  if (wants_table(letters, &reported_letters))
    for (const char *at = letters; *at; at++)
      report_letter(*at, at[1] != ':'   ? no_argument
                         : at[2] != ':' ? required_argument
                                        : optional_argument);
  if (wants_table(options, &reported_options))
    for (const struct option *option = options; option->name; option++)
      report(KRAKEN_STRING_LONG_OPTION, bytes_of_string(option->name), option->has_arg,
             option->flag ? 0 : option->val);
}

// An alias takes its argument and its key from the last option before it that is no alias.
static void report_argp(const struct argp *parser) {
  const struct argp_option *option = parser->options, *real = option;
  for (; option && (option->name || option->key || option->doc || option->group); option++) {
    real = option->flags & OPTION_ALIAS ? real : option;
    int arity = real->flags & OPTION_ARG_OPTIONAL ? optional_argument : required_argument;
    if (real->flags & OPTION_DOC)
      continue;
    report_letter(option->key, real->arg ? arity : no_argument);
    if (option->name)
      report(KRAKEN_STRING_LONG_OPTION, bytes_of_string(option->name),
             real->arg ? arity : no_argument, real->key);
  }
  for (const struct argp_child *child = parser->children; child && child->argp; child++)
    report_argp(child->argp);
}

EXPORT int getopt(int count, char *const *words, const char *letters) {
  report_tables(letters, NULL);
  return libc()->getopt(count, words, letters);
}

// A program that asks for strict POSIX calls this in place of getopt.
EXPORT int __posix_getopt(int count, char *const *words, const char *letters) {
  report_tables(letters, NULL);
  return libc()->__posix_getopt(count, words, letters);
}

EXPORT int getopt_long(int count, char *const *words, const char *letters,
                       const struct option *options, int *index) {
  report_tables(letters, options);
  return libc()->getopt_long(count, words, letters, options, index);
}

EXPORT int getopt_long_only(int count, char *const *words, const char *letters,
                            const struct option *options, int *index) {
  report_tables(letters, options);
  return libc()->getopt_long_only(count, words, letters, options, index);
}

EXPORT error_t argp_parse(const struct argp *parser, int count, char **words, unsigned flags,
                          int *index, void *input) {
  static const void *reported;
  if (wants_table(parser, &reported))
    report_argp(parser);
  return libc()->argp_parse(parser, count, words, flags, index, input);
}
