#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "rows.h"

int main(int argc, char **argv) {
  enum rows_style style = ROWS_PLAIN;
  for (int option; (option = getopt(argc, argv, "q")) != -1;)
    style = option == 'q' ? ROWS_QUOTED : style;
  FILE *file = optind < argc ? fopen(argv[optind], "rb") : NULL;
  if (!file)
    return 2;
  char text[4096];
  rows *table = rows_parse(text, fread(text, 1, sizeof text, file));
  fclose(file);
  if (!table)
    return 1;
  char *shown = rows_format(table, style);
  fputs(shown, stdout);
  free(shown);
  rows_free(table);
}
