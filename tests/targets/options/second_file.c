// One bug is in the file that an option names. Another needs no option at all.
#include "tool.h"

int main(int argc, char **argv) {
  char rules[256] = "", text[256];
  int at = 1;
  for (; at < argc && argv[at][0] == '-'; at++)
    if (strcmp(argv[at], "--rules") == 0 && ++at < argc)
      read_text(argv[at], rules, sizeof rules);
    else if (strcmp(argv[at], "--loud") == 0)
      sink++;
    else
      return 2;
  read_text(at < argc ? argv[at] : NULL, text, sizeof text);
  count_words(text);
#ifdef WITH_PLAIN_BUG
  if (strncmp(text, "BOOM", 4) == 0)
    __builtin_trap();
#endif
  if (strncmp(rules, "include everything", 18) == 0)
    abort();
  return 0;
}
