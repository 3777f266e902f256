// Like an unpacker, this makes a folder beside its input, and gives up if one is there already.
#include "harness.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

static NOINLINE void unpack(FILE *input) {
  if (getc(input) == 'Z' && step() && getc(input) == '!')
    abort();
}

int main(int count, char **arguments) {
  char folder[PATH_MAX], member[PATH_MAX];
  snprintf(folder, sizeof folder, "%s.unpacked", arguments[1]);
  snprintf(member, sizeof member, "%s.unpacked/member", arguments[1]);
  FILE *input = fopen(arguments[1], "rb");
  if (!input || mkdir(folder, S_IRWXU) < 0 || open(member, O_CREAT | O_EXCL, S_IRUSR) < 0)
    return 1;
  unpack(input);
}
