// This file traces a target's system calls, to explain why it does not get past its start-up. This
// is slow, and so it is done for a single run.
#include "host/host.h"
#include "system_calls.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SYSTEM_CALL_STOP = SIGTRAP | 0x80, NO_ARGUMENT = -1 };

// This is one system call that a traced thread made.
struct call {
  pid_t thread;
  long number, arguments[6], result;
};

// These calls change the file system. A row says which arguments hold the path and the open flags.
static const struct {
  int number, path, flags;
} writes[] = {
    {SYS_open, 0, 1},
    {SYS_openat, 1, 2},
    {SYS_creat, 0, NO_ARGUMENT},
    {SYS_truncate, 0, NO_ARGUMENT},
    {SYS_mkdir, 0, NO_ARGUMENT},
    {SYS_mkdirat, 1, NO_ARGUMENT},
    {SYS_mknod, 0, NO_ARGUMENT},
    {SYS_mknodat, 1, NO_ARGUMENT},
    {SYS_unlink, 0, NO_ARGUMENT},
    {SYS_unlinkat, 1, NO_ARGUMENT},
    {SYS_rename, 1, NO_ARGUMENT},
    {SYS_renameat, 3, NO_ARGUMENT},
    {SYS_renameat2, 3, NO_ARGUMENT},
    {SYS_symlink, 1, NO_ARGUMENT},
    {SYS_symlinkat, 2, NO_ARGUMENT},
};

// This returns the descriptor that the call has opened or read from, or a negative number.
static long descriptor_read(const struct call *call) {
  switch (call->number) {
  case SYS_open:
  case SYS_openat:
    return call->result;
  case SYS_read:
  case SYS_readv:
  case SYS_pread64:
  case SYS_preadv:
  case SYS_splice:
  case SYS_copy_file_range:
    return call->arguments[0];
  case SYS_sendfile:
    return call->arguments[1];
  case SYS_mmap:
    return (int)call->arguments[4];
  default:
    return -1;
  }
}

static bool reads_input(const struct call *call, const char *input) {
  char path[64];
  struct stat opened, ours;
  snprintf(path, sizeof path, "/proc/%d/fd/%ld", call->thread, descriptor_read(call));
  return descriptor_read(call) >= 0 && stat(path, &opened) == 0 && stat(input, &ours) == 0 &&
         opened.st_ino == ours.st_ino && opened.st_dev == ours.st_dev;
}

static bool describe_write(const struct call *call, struct kraken_refusal *refusal) {
  for (size_t i = 0; i < sizeof writes / sizeof *writes; i++) {
    if (writes[i].number != call->number)
      continue;
    long flags = writes[i].flags == NO_ARGUMENT ? O_CREAT : call->arguments[writes[i].flags];
    struct iovec here = {refusal->path, sizeof refusal->path - 1};
    struct iovec there = {(void *)call->arguments[writes[i].path], here.iov_len};
    process_vm_readv(call->thread, &here, 1, &there, 1, 0);
    // This is shm_open(), which preload/scratch_files.c then serves from the scratch folder.
    bool is_served = flags & O_NOFOLLOW && strncmp(refusal->path, "/dev/shm/", 9) == 0 &&
                     strncmp(refusal->path, "/dev/shm/sem.", 13) != 0;
    return flags & (O_ACCMODE | O_CREAT) && !is_served;
  }
  return false;
}

static bool describe_refusal(const struct call *call, struct kraken_refusal *refusal) {
  switch (call->number) {
  case SYS_socket:
  case SYS_socketpair:
    refusal->kind =
        call->arguments[0] == AF_UNIX ? KRAKEN_REFUSED_LOCAL_SOCKET : KRAKEN_REFUSED_NETWORK_SOCKET;
    return true;
  case SYS_io_uring_setup:
    refusal->kind = KRAKEN_REFUSED_IO_URING;
    return true;
  case SYS_shmget:
  case SYS_semget:
  case SYS_msgget:
  case SYS_mq_open:
    refusal->kind = KRAKEN_REFUSED_SHARED_MEMORY;
    return true;
  default:
    refusal->kind = KRAKEN_REFUSED_WRITE;
    return describe_write(call, refusal);
  }
}

static void note_call(struct kraken_syscall_trace *trace, const struct scratch *scratch,
                      pid_t thread) {
  struct user_regs_struct r;
  if (ptrace(PTRACE_GETREGS, thread, NULL, &r) < 0 || (long)r.rax == -ENOSYS)
    return; // the call has not been made yet
  const struct call call = {
      thread,
      (long)r.orig_rax,
      {(long)r.rdi, (long)r.rsi, (long)r.rdx, (long)r.r10, (long)r.r8, (long)r.r9},
      (long)r.rax,
  };
  trace->read_input = trace->read_input || reads_input(&call, scratch->input);
  struct kraken_refusal refusal = {0};
  uint32_t count = trace->refusal_count; // which the target can write
  if (call.result != -EACCES || count >= KRAKEN_MAX_REFUSALS || !describe_refusal(&call, &refusal))
    return;
  for (uint32_t i = 0; i < count; i++)
    if (trace->refusals[i].kind == refusal.kind &&
        strncmp(trace->refusals[i].path, refusal.path, sizeof refusal.path) == 0)
      return;
  trace->refusals[count] = refusal;
  trace->refusal_count = count + 1;
}

void syscall_trace_step(struct kraken_syscall_trace *trace, const struct scratch *scratch,
                        pid_t thread, int status) {
  int number = WSTOPSIG(status);
  // A new thread or process starts with SIGSTOP, and an event's number lies above the signal's.
  bool is_tracers = number == SYSTEM_CALL_STOP || number == SIGSTOP || status >> 16;
  if (!trace->has_begun) {
    trace->has_begun = is_tracers = true;
    ptrace(PTRACE_SETOPTIONS, thread, NULL,
           PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE |
               PTRACE_O_TRACEEXEC | PTRACE_O_EXITKILL);
  }
  if (number == SYSTEM_CALL_STOP)
    note_call(trace, scratch, thread);
  ptrace(PTRACE_SYSCALL, thread, NULL, is_tracers ? 0 : number);
}
