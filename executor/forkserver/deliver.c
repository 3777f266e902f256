// This file writes inputs to the input file, or to AFL++'s shared memory.
#include "forkserver/deliver.h"

#include "forkserver/kernel.h"
#include "forkserver/server.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static long require(long result, const char *what) {
  if (result < 0) {
    errno = (int)-result;
    server_fail(what);
  }
  return result;
}

// This makes sure that `path` names our file again.
static void reclaim_file(const char *path) {
  struct stat by_name = {0}, ours = {0};
  if (KERNEL(stat, path, &by_name) == 0 && KERNEL(fstat, KRAKEN_FD_INPUT, &ours) == 0 &&
      by_name.st_ino == ours.st_ino)
    return;
  KERNEL(unlink, path);
  long file = require(KERNEL(open, path, O_RDWR | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR),
                      "cannot create the input file");
  KERNEL(dup3, file, KRAKEN_FD_INPUT, O_CLOEXEC);
  KERNEL(close, file);
}

static void write_file(struct bytes input) {
  long written = KERNEL(pwrite64, KRAKEN_FD_INPUT, input.data, input.size, 0);
  require(written >= 0 && written < input.size ? -ENOSPC : written, "cannot write the input file");
  require(KERNEL(ftruncate, KRAKEN_FD_INPUT, input.size), "cannot write the input file");
  KERNEL(lseek, STDIN_FILENO, 0, SEEK_SET);
}

void deliver_copy(struct delivery *delivery, struct bytes input, bool file_is_intact) {
  if (delivery->kind == DELIVER_MESSAGES) {
    socket_hooks()->deliver(delivery, input);
    return;
  }
  if (delivery->kind == DELIVER_SHARED_MEMORY) {
    bytes_move(delivery->test_case->data, input.data, delivery->test_case->size = input.size);
    return;
  }
  if (!file_is_intact)
    reclaim_file(delivery->path);
  write_file(input);
}
