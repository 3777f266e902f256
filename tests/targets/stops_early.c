// A program whose set-up needs something. The first argument says what.
#include "ladder.h"

#include <sys/shm.h>
#include <sys/socket.h>

static bool set_up(const char *need, const char *path) {
  if (!strcmp(need, "socket"))
    return socket(AF_INET, SOCK_DGRAM, 0) >= 0;
  if (!strcmp(need, "write"))
    return fopen(path, "w");
  if (!strcmp(need, "shared-memory"))
    return shmctl(shmget(IPC_PRIVATE, 4096, 0600), IPC_RMID, NULL) == 0;
  if (!strcmp(need, "closes"))
    closefrom(3);
  return strcmp(need, "fails") != 0;
}

int main(int argc, char **argv) {
  uint8_t data[16];
  size_t size = 0;
#ifdef READS_FIRST
  size = fread(data, 1, sizeof data, stdin);
#endif
  if (!set_up(argv[1], argv[argc - 1])) {
    fprintf(stderr, "cannot set up, with password %s\n", getenv("PASSWORD"));
    return 3;
  }
#ifndef READS_FIRST
  size = fread(data, 1, sizeof data, stdin);
#endif
  climb(data, size);
  return 0;
}
