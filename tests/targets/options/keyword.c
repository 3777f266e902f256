// The bug needs two options, a keyword as the value of one, and a file that starts with '<'.
#include "tool.h"

#include <getopt.h>
#include <unistd.h>

static const struct option options[] = {
    {"recover", no_argument, NULL, 'r'},    {"mode", required_argument, NULL, 'm'},
    {"level", optional_argument, NULL, 1},  {"output", required_argument, NULL, 'o'},
    {"verbose", no_argument, NULL, 'v'},    {"help", no_argument, NULL, 'h'},
    {"wait-forever", no_argument, NULL, 2}, {NULL, 0, NULL, 0},
};

int main(int argc, char **argv) {
  const char *mode = "";
  int recovers = 0, level = 0;
  for (int key; (key = getopt_long(argc, argv, "rm:o:vhq", options, NULL)) != -1;)
    switch (key) {
    case 'r':
      recovers = 1;
      break;
    case 'm':
      mode = optarg;
      break;
    case 'o':
      if (!fopen(optarg, "w"))
        return 4;
      break;
    case 'v':
    case 'q':
      sink++;
      break;
    case 1:
      level = optarg ? (int)strtol(optarg, NULL, 10) : 1;
      break;
    case 2:
      pause();
      break;
    case 'h':
      return puts("usage: keyword [OPTION]... FILE") < 0;
    default:
      return 2;
    }
  char text[256];
  read_text(argv[optind], text, sizeof text);
  count_words(text);
  if (level == 4242)
    __builtin_trap();
  if (recovers && text[0] == '<' && strcmp(mode, "turbocharged") == 0)
    abort();
  return 0;
}
