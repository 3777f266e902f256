#include "forkserver/input_file.h"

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

void input_file_claim(const char *path) {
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

void input_file_write(struct bytes input) {
  long written = KERNEL(pwrite64, KRAKEN_FD_INPUT, input.data, input.size, 0);
  require(written >= 0 && written < input.size ? -ENOSPC : written, "cannot write the input file");
  require(KERNEL(ftruncate, KRAKEN_FD_INPUT, input.size), "cannot write the input file");
  KERNEL(lseek, STDIN_FILENO, 0, SEEK_SET);
}
