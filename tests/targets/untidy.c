// Leaves a sleeper in a session of its own, and a megabyte of litter and of stderr, in each run.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static char megabyte[1 << 20];

int main(int count, char **arguments) {
  if (!strcmp(arguments[1], "sleeper") && mkdir("once", 0700) == 0 && fork() == 0) {
    setsid();
    if (fork() == 0)
      execl("/bin/sleep", "sleeper", "1000", NULL);
    _exit(0);
  }
  wait(NULL);
  if (!strcmp(arguments[1], "litter")) {
    char name[64];
    snprintf(name, sizeof name, "%s/%d", getenv("TMPDIR"), getpid());
    if (write(open(name, O_WRONLY | O_CREAT, 0600), megabyte, sizeof megabyte) < 0)
      abort();
  }
  if (!strcmp(arguments[1], "flood")) {
    memset(megabyte, 0xff, sizeof megabyte);
    fwrite(megabyte, 1, sizeof megabyte, stderr);
    if (getchar() % 2 == 1)
      abort();
  }
  return 0;
}
