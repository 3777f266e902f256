// The bug needs an option that the help leaves out, and that is matched one character at a time.
#include "tool.h"

#include <ctype.h>

static __attribute__((noinline)) int matches(const char *word, const char *name) {
  while (*word && tolower((unsigned char)*word) == *name)
    word++, name++;
  return !*word && !*name;
}

static int usage(void) {
  fputs("usage: hand_written [OPTION]... FILE\n"
        "  -quiet       Say less.\n"
        "  -style NAME  Use the style plain or fancy.\n"
        "  -On          Optimise at level n.\n",
        stderr);
  return 2;
}

int main(int argc, char **argv) {
  int is_legacy = 0, at = 1;
  for (; at < argc && argv[at][0] == '-'; at++)
    if (matches(argv[at] + 1, "quiet")) {
      sink = 1;
    } else if (matches(argv[at] + 1, "legacytables")) {
      is_legacy = 1;
    } else if (matches(argv[at] + 1, "style") && ++at < argc) {
      if (matches(argv[at], "fancy"))
        sink += 2;
      else if (!matches(argv[at], "plain"))
        return usage();
    } else if (argv[at][1] == 'O' && isdigit((unsigned char)argv[at][2])) {
      sink += argv[at][2];
    } else if (strncmp(argv[at], "--width=", 8) == 0) {
      sink += (int)strtol(argv[at] + 8, NULL, 10);
    } else {
      return usage();
    }
  if (at != argc - 1)
    return usage();
  char text[256];
  read_text(argv[at], text, sizeof text);
  count_words(text);
  if (is_legacy && text[0] == '#')
    abort();
  return 0;
}
