// Every run, in every process, does its work under one lock.
#include <fcntl.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/file.h>
#include <unistd.h>

static volatile unsigned sink;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  int lock = open("/proc/self/exe", O_RDONLY);
  flock(lock, LOCK_EX);
  for (unsigned i = 0; i < 100000; i++)
    sink += size ? data[i % size] : 0;
  close(lock);
  return 0;
}
