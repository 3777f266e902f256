// Two options wait whatever the file is. The third has a real hang, and the last a real crash.
#include "tool.h"

#include <unistd.h>

__attribute__((noinline)) static void dig(const char *text) {
  while (strncmp(text, "LOOP", 4) == 0)
    sink++;
}

int main(int argc, char **argv) {
  const char *mode = "", *pattern = "";
  int digs = 0, delay = 0;
  for (int key; (key = getopt(argc, argv, "m:n:de:")) != -1;)
    if (key == 'm')
      mode = optarg;
    else if (key == 'n')
      delay = atoi(optarg);
    else if (key == 'd')
      digs = 1;
    else if (key == 'e')
      pattern = optarg;
    else
      return 2;
  char text[256];
  read_text(argv[optind], text, sizeof text);
  count_words(text);
  if ((*text && strstr(mode, "follow")) || delay > 100000)
    pause();
  if (digs)
    dig(text);
  if (strstr(pattern, "-((("))
    abort();
  return 0;
}
