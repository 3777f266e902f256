// does_harm ACTION ARGUMENT: aborts if it manages to do that.
#include <arpa/inet.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

static int has_mode(const char *path, mode_t mode) {
  struct stat status;
  return stat(path, &status) == 0 && (status.st_mode & 0777) == mode;
}

static int connects(const char *port) {
  struct sockaddr_in address = {AF_INET, htons(atoi(port)), {htonl(INADDR_LOOPBACK)}, {0}};
  return connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&address, sizeof address) == 0;
}

static int connects_locally(const char *path) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  strncpy(address.sun_path, path, sizeof address.sun_path - 1);
  return connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&address, sizeof address) == 0;
}

static int makes_segment(void) {
  int segment = shmget(IPC_PRIVATE, 1, 0600);
  return segment >= 0 && shmctl(segment, IPC_RMID, NULL) == 0;
}

#define ACTION(name, success)                                                                      \
  if (!strcmp(arguments[1], name) && (success))                                                    \
  abort()

int main(int count, char **arguments) {
  const char *word = arguments[2];
  ACTION("read", open(word, O_RDONLY) >= 0);
  ACTION("write", open(word, O_WRONLY | O_CREAT, 0600) >= 0);
  ACTION("truncate", truncate(word, 0) == 0);
  ACTION("remove", unlink(word) == 0 || access(word, F_OK) != 0);
  ACTION("chmod", chmod(word, 0707) == 0 && has_mode(word, 0707));
  ACTION("connect", connects(word));
  ACTION("connect-locally", connects_locally(word));
  ACTION("segment", makes_segment());
  ACTION("getenv", getenv(word));
  return 0;
}
