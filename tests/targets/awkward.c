// Reads the file that is its second argument, in the awkward way that the first names.
#include "ladder.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

static uint8_t data[16];
static size_t size;

static void *parse(void *unused) { return climb(data, size), NULL; }

static void linger(int number) {
  sleep(2);
  signal(number, SIG_DFL);
  raise(number);
}

static NOINLINE void write_null(void) { *(volatile int *)(uintptr_t)(sink & 0) = 1; }

static bool is_png(const char *path) {
  struct stat status;
  return strrchr(path, '.') && !strcmp(strrchr(path, '.'), ".png") && lstat(path, &status) == 0 &&
         S_ISREG(status.st_mode) && status.st_nlink == 1;
}

// Any change to any byte may change the answer.
static bool has_odd_sum(int file) {
  uint8_t byte, sum = 0;
  for (off_t at = 0; pread(file, &byte, 1, at) == 1; at++)
    sum += byte;
  return sum % 2;
}

#define IS(name) (strcmp(words[1], name) == 0)

int main(int count, char **words) {
  for (int descriptor = 0; IS("close") && descriptor < 1024; descriptor++)
    close(descriptor);
  if ((IS("png") && !is_png(words[2])) || (IS("chdir") && chdir("/") < 0) ||
      (IS("cwd") && access("settings.conf", R_OK) < 0))
    return 1;
  int file = open(words[2], O_RDWR);
  size = (size_t)read(file, data, sizeof data);
  if (IS("delete") || IS("replace"))
    unlink(words[2]);
  if (IS("replace"))
    file = open(words[2], O_WRONLY | O_CREAT, 0600);
  if ((IS("rewrite") || IS("replace")) && write(file, "rewritten, at length", 20) < 0)
    return 1;
  if (IS("fork") && fork() == 0)
    return 0;
  wait(NULL);
  if (IS("linger") && data[0] == 'F')
    signal(SIGSEGV, linger), write_null();
  if (IS("slow") || (IS("parity") && has_odd_sum(file)))
    usleep(IS("slow") ? 40000 : 5000000);
  pthread_t thread;
  if (IS("thread") && pthread_create(&thread, NULL, parse, NULL) == 0)
    return pthread_join(thread, NULL);
  return parse(NULL) != NULL;
}
