// This seccomp filter denies what Landlock does not cover, such as sockets.
#include "sandbox/sandbox.h"
#include "system_calls.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/socket.h>
#include <unistd.h>

enum { X32_CALL = 0x40000000, SOCKET_TYPE_BITS = 0xf, MOST_INSTRUCTIONS = 128 };

// clang-format off
// A filter cannot see which file is meant. These succeed and do nothing, so that a program that
// copies modes and times to its output goes on as usual.
static const uint16_t ignored_calls[] = {
    SYS_chmod, SYS_fchmod, SYS_fchmodat, SYS_fchmodat2, SYS_chown, SYS_fchown, SYS_lchown,
    SYS_fchownat, SYS_utime, SYS_utimes, SYS_futimesat, SYS_utimensat, SYS_setxattr, SYS_lsetxattr,
    SYS_fsetxattr, SYS_setxattrat, SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr,
    SYS_removexattrat, SYS_file_setattr,
};
// These make what outlives the process, or go round the other rules.
static const uint16_t refused_calls[] = {
    SYS_shmget, SYS_semget, SYS_msgget, SYS_mq_open, SYS_mq_unlink, SYS_add_key, SYS_request_key,
    SYS_keyctl, SYS_io_uring_setup, SYS_open_by_handle_at,
};
// clang-format on

// This is the BPF program of a filter that is being built.
struct program {
  struct sock_filter code[MOST_INSTRUCTIONS];
  uint16_t length;
};

static void add(struct program *program, uint16_t code, uint32_t value, uint8_t skip_if_so,
                uint8_t skip_if_not) {
  program->code[program->length++] = (struct sock_filter){code, skip_if_so, skip_if_not, value};
}

static void load(struct program *program, size_t field) {
  add(program, BPF_LD | BPF_W | BPF_ABS, (uint32_t)field, 0, 0);
}

static void answer_if(struct program *program, uint16_t test, uint32_t value, int error) {
  add(program, BPF_JMP | test | BPF_K, value, 0, 1);
  add(program, BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (uint32_t)error, 0, 0);
}

// A pair of stream sockets reaches only itself, but a datagram can be sent to any address.
static void refuse_sockets(struct program *program) {
  answer_if(program, BPF_JEQ, SYS_socket, EACCES);
  add(program, BPF_JMP | BPF_JEQ | BPF_K, SYS_socketpair, 0, 5);
  load(program, offsetof(struct seccomp_data, args[1]));
  add(program, BPF_ALU | BPF_AND | BPF_K, SOCKET_TYPE_BITS, 0, 0);
  add(program, BPF_JMP | BPF_JEQ | BPF_K, SOCK_STREAM, 2, 0);
  add(program, BPF_JMP | BPF_JEQ | BPF_K, SOCK_SEQPACKET, 1, 0);
  add(program, BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EACCES, 0, 0);
}

bool seccomp_is_available(void) {
  uint32_t action = SECCOMP_RET_ERRNO;
  return syscall(SYS_seccomp, SECCOMP_GET_ACTION_AVAIL, 0, &action) == 0;
}

bool seccomp_restrict(const struct sandbox *sandbox) {
  if (!seccomp_is_available())
    return true;
  struct program program = {0};
  load(&program, offsetof(struct seccomp_data, arch));
  add(&program, BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64, 1, 0);
  add(&program, BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS, 0, 0);
  load(&program, offsetof(struct seccomp_data, nr));
  answer_if(&program, BPF_JGE, X32_CALL, ENOSYS);
  for (size_t i = 0; i < sizeof ignored_calls / sizeof *ignored_calls; i++)
    answer_if(&program, BPF_JEQ, ignored_calls[i], 0);
  for (size_t i = 0; i < sizeof refused_calls / sizeof *refused_calls; i++)
    answer_if(&program, BPF_JEQ, refused_calls[i], EACCES);
  if (landlock_version() < LANDLOCK_WITH_TRUNCATE)
    answer_if(&program, BPF_JEQ, SYS_truncate, EACCES);
  if (!sandbox->has_network)
    refuse_sockets(&program);
  add(&program, BPF_RET | BPF_K, SECCOMP_RET_ALLOW, 0, 0);
  // Without the flag, older kernels also turn on a costly mitigation for speculative stores.
  return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW,
                 &(struct sock_fprog){program.length, program.code}) == 0;
}
