// Adds to the file that its argument names an R if its thread has registered an area for
// restartable sequences, and a dot if it has not.
#include <fcntl.h>
#include <sys/rseq.h>
#include <unistd.h>

int main(int argc, char **argv) {
  // While the area is registered, the kernel keeps the number of the thread's processor in it.
  const volatile struct rseq *area =
      (const void *)((const char *)__builtin_thread_pointer() + __rseq_offset);
  const char *letter = &".R"[(int)area->cpu_id >= 0];
  return write(open(argv[1], O_WRONLY | O_APPEND), letter, 1) != 1;
}
