// This file builds the rewind child's seccomp filter.
#include "rewind/filter.h"

#include "engine/bytes.h"
#include "forkserver/kernel.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

// Descriptors that these open are closed after the run. Files stay changed, as after a fork.
// clang-format off
static const uint16_t harmless[] = {
    SYS_read, SYS_write, SYS_readv, SYS_writev, SYS_pread64, SYS_pwrite64, SYS_preadv, SYS_pwritev,
    SYS_open, SYS_openat, SYS_creat, SYS_lseek, SYS_dup, SYS_pipe, SYS_pipe2, SYS_memfd_create,
    SYS_stat, SYS_fstat, SYS_lstat, SYS_newfstatat, SYS_statx, SYS_statfs, SYS_fstatfs,
    SYS_access, SYS_faccessat, SYS_faccessat2, SYS_readlink, SYS_readlinkat, SYS_getdents64,
    SYS_getcwd, SYS_ioctl, SYS_fadvise64, SYS_fsync, SYS_fdatasync, SYS_truncate, SYS_ftruncate,
    SYS_fallocate, SYS_sendfile, SYS_copy_file_range, SYS_flock, SYS_mkdir, SYS_mkdirat, SYS_rmdir,
    SYS_link, SYS_linkat, SYS_symlink, SYS_symlinkat, SYS_chmod, SYS_fchmod, SYS_fchmodat,
    SYS_chown, SYS_fchown, SYS_fchownat, SYS_utimensat, SYS_getxattr, SYS_lgetxattr, SYS_fgetxattr,
    SYS_poll, SYS_ppoll, SYS_select, SYS_pselect6, SYS_futex, SYS_sched_yield, SYS_pause,
    SYS_nanosleep, SYS_clock_nanosleep, SYS_restart_syscall,
    SYS_time, SYS_gettimeofday, SYS_clock_gettime, SYS_clock_getres, SYS_times, SYS_getrusage,
    SYS_getpid, SYS_gettid, SYS_getppid, SYS_getpgrp, SYS_getuid, SYS_geteuid, SYS_getgid,
    SYS_getegid, SYS_getgroups, SYS_uname, SYS_sysinfo, SYS_getrlimit, SYS_sched_getaffinity,
    SYS_getcpu, SYS_getrandom, SYS_msync, SYS_rt_sigprocmask, SYS_rt_sigreturn,
};
// A server may make these too. Its sockets and epoll instances are made anew for each run.
static const uint16_t harmless_in_server[] = {
    SYS_socket, SYS_socketpair, SYS_sendto, SYS_recvfrom, SYS_sendmsg, SYS_recvmsg, SYS_shutdown,
    SYS_getsockopt, SYS_setsockopt, SYS_getsockname, SYS_getpeername, SYS_splice, SYS_eventfd2,
    SYS_epoll_create, SYS_epoll_create1, SYS_epoll_ctl, SYS_epoll_pwait, SYS_timerfd_create,
    SYS_timerfd_settime,
};
// clang-format on

#define LOAD(offset) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset)
#define FIELD(name) ((uint32_t)offsetof(struct seccomp_data, name))
#define JUMP(test, value, if_so, if_not) BPF_JUMP(BPF_JMP | (test) | BPF_K, value, if_so, if_not)
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)

bool filter_install(int first_own, int own_end, bool is_server) {
  const uintptr_t ours = (uintptr_t)kernel_call_return;
  const struct sock_filter head[] = {
      LOAD(FIELD(arch)),
      JUMP(BPF_JEQ, AUDIT_ARCH_X86_64, 1, 0),
      RETURN(SECCOMP_RET_KILL_PROCESS),
      LOAD(FIELD(nr)),
  };
  const struct sock_filter tail[] = {
      JUMP(BPF_JEQ, SYS_close, 1, 0),
      JUMP(BPF_JEQ, SYS_fcntl, 0, 3),
      LOAD(FIELD(args[0])),
      JUMP(BPF_JGE, (uint32_t)first_own, 0, 1),
      JUMP(BPF_JGE, (uint32_t)own_end, 0, 5),
      LOAD(FIELD(instruction_pointer)),
      JUMP(BPF_JEQ, (uint32_t)ours, 0, 2),
      LOAD(FIELD(instruction_pointer) + 4),
      JUMP(BPF_JEQ, (uint32_t)(ours >> 32), 1, 0),
      RETURN(SECCOMP_RET_TRAP),
      RETURN(SECCOMP_RET_ALLOW),
  };
  // The list comes first: the kernel skips the filter for a call that it allows by number alone.
  struct sock_filter
      code[COUNT_OF(head) + COUNT_OF(harmless) + COUNT_OF(harmless_in_server) + COUNT_OF(tail)];
  uint32_t count = COUNT_OF(harmless) + (is_server ? COUNT_OF(harmless_in_server) : 0);
  bytes_move(code, head, sizeof head);
  for (uint32_t i = 0; i < count; i++) {
    uint16_t number =
        i < COUNT_OF(harmless) ? harmless[i] : harmless_in_server[i - COUNT_OF(harmless)];
    code[COUNT_OF(head) + i] =
        (struct sock_filter)JUMP(BPF_JEQ, number, (uint8_t)(count - i + COUNT_OF(tail) - 2), 0);
  }
  bytes_move(code + COUNT_OF(head) + count, tail, sizeof tail);
  struct sock_fprog program = {(uint16_t)(COUNT_OF(head) + count + COUNT_OF(tail)), code};
  // Without the flag, older kernels also turn on a costly mitigation for speculative stores.
  return KERNEL(prctl, PR_SET_NO_NEW_PRIVS, 1) == 0 &&
         KERNEL(seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &program) == 0;
}
