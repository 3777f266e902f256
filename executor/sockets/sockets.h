// The files in this folder emulate the network inside a server, so that no port is ever opened.
// They replace the C library's functions, and are linked only into the engine for servers.
//
// The socket that the user has chosen is one end of a socket pair, and Kraken holds the other. For
// a stream, each run makes a second pair, and passes one end through the first as the connection.
// So the kernel still does the buffering, and poll(), dup(), fork() and stdio work as usual. Any
// other socket is a pipe on which nothing arrives.
//
// Whenever the server has nothing left to do, the client takes its next step. In a rewound run, the
// server's own wait sees that (waits.c). In a fork, the forkserver does (supervisor.c).
#pragma once

#include "forkserver/kernel.h"
#include "preload/preload.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <ifaddrs.h>
#include <linux/capability.h>
#include <net/if.h>
#include <netinet/in.h>
#include <poll.h>
#include <pwd.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/un.h>

#define THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

// A server has no input file and no report file, so their descriptors hold the chosen socket's two
// ends. A rewound run keeps the client's end of its connection in the third.
enum {
  FD_SERVER_END = KRAKEN_FD_INPUT,
  FD_CLIENT_END = FD_SANITIZER_REPORT,
  FD_CONNECTION = KRAKEN_FD_CONTROL,
};

// This turns a system call's result into the C library's: -1, with errno set, for a failure.
static inline long as_libc(long result) { return result < 0 ? (errno = (int)-result, -1) : result; }

// ---- next.c ----

// The C library has these, but its headers do not always declare them.
int capget(cap_user_header_t header, cap_user_data_t sets);
int capset(cap_user_header_t header, cap_user_data_t sets);

// clang-format off
#define NEXT_FUNCTIONS(X)                                                                          \
  X(socket) X(socketpair) X(bind) X(listen) X(connect) X(accept4) X(shutdown) X(getsockname)       \
  X(getpeername) X(getsockopt) X(setsockopt) X(read) X(readv) X(recvfrom) X(recvmsg) X(recvmmsg)   \
  X(write) X(writev) X(sendto) X(sendmsg) X(sendmmsg) X(sendfile) X(fdopen) X(dup2) X(ppoll)       \
  X(pselect) X(epoll_pwait) X(nanosleep) X(clock_nanosleep) X(ioctl) X(getifaddrs)                 \
  X(if_nametoindex) X(if_indextoname) X(open) X(openat) X(fopen) X(freopen) X(mkdir) X(unlink)     \
  X(rename) X(access) X(chdir) X(opendir) X(close) X(syscall) X(getpwuid) X(getpwnam)              \
  X(getgrgid) X(getgrnam)
// clang-format on

// This holds a pointer to each of those functions.
struct next {
#define X(name) __typeof__ (&(name))(name);
  NEXT_FUNCTIONS(X)
#undef X
};

// This returns the next library's versions of the functions that this folder replaces.
const struct next *next(void);

// ---- text.c: the C library's functions for text may belong to a sanitizer ----

// A text is a string that is being built. What does not fit is left out.
struct text {
  uint32_t size;
  char data[KRAKEN_PATH_BYTES];
};

// These append a string, and a number in decimal. They return the whole string.
const char *text_add(struct text *text, struct bytes more);
const char *text_add_number(struct text *text, uint64_t number);

// This makes the text `start`, a number and `end`, as the paths in /proc are, and returns it.
const char *text_around_number(struct text *text, const char *start, uint64_t number,
                               const char *end);

// This returns whether two strings are equal.
bool text_equal(const char *one, const char *other);

// This skips to the next digit, and reads a number in base 10 or 16. At the end it returns 0.
uint64_t text_read_number(const char **at, uint32_t base);

// This reads the start of a file as a string, and returns false if it cannot.
bool text_read_file(const char *path, char *out, uint32_t capacity);

// ---- snapshot.c ----

enum { STATE_COUNTERS = 512 };

// This is what the processes of one run and the forkserver all see.
struct shared_run {
  bool is_listening;   // the chosen socket exists
  bool uses_stdio;     // so the server may wait where we cannot see it
  bool is_over;        // the run's process has been asked to end
  uint32_t waiters;    // the threads that are blocked in one of our waits
  uint32_t read_bytes; // from the connection
  uint32_t steps;      // that the client has taken; it is a futex
  ino_t connection;    // the inode of the server's end, once it has been accepted
};

// This is the state of the emulation. Without a server, all the replaced functions act as usual.
extern struct emulation {
  struct server *server;
  struct kraken_server_report *report;
  struct shared_run *run;
  uint8_t *states;               // the counters for the statuses of replies
  bool has_snapshot, is_rewound; // the second holds in a run that no forkserver supervises
} emulation;

// This tells the user of something that the emulation does not do as a real system would.
static inline void emulation_note(enum kraken_server_note note) {
  __atomic_fetch_or(&emulation.report->notes, note, __ATOMIC_RELAXED);
}

// This makes the calling process the forkserver. It returns at the start of each run.
void snapshot_take_here(void);

// This gives up a rewound run that could block for ever. The run is made again in a fork.
void snapshot_need_fork(long system_call);

// ---- epoll_sets.c ----

// This is a descriptor that an epoll instance watches.
struct watched {
  int instance, descriptor;
  struct epoll_event event;
};

// This lists what an epoll instance watches, and returns how many rows it has filled.
uint32_t epoll_sets_list(int instance, struct watched *out, uint32_t most);

// This notes all the epoll instances of the process, and what they watch.
void epoll_sets_save(void);

// This replaces those instances with new ones, since a fork would share them with all other runs.
void epoll_sets_renew(void);

// ---- endpoints.c ----

// This is an address of any family that is emulated.
struct address {
  socklen_t size;
  union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_un local;
  };
};

// A socket's role says what can arrive on it.
enum role {
  ROLE_SILENT,   // nothing
  ROLE_LISTENER, // nothing, although the server expects clients there
  ROLE_CHOSEN,   // the client's datagrams, or its connection
  ROLE_CONNECTION,
  ROLE_NETLINK, // the list of network interfaces
};

// This is one emulated socket. It is known by its inode, which all its descriptors have in common.
struct endpoint {
  ino_t inode;
  enum role role;
  int family, type, protocol;
  struct address address;
  uint32_t option_count;
  struct socket_option {
    int level, name, value;
  } options[16];
  struct netlink_request {
    uint32_t sequence;
    uint16_t type; // or 0, if it has been answered
    uint8_t family;
    bool is_answered_partly;
  } request;
};

// This returns the socket that a descriptor stands for, or null if it is not emulated.
struct endpoint *endpoint_at(int descriptor);

// This returns whether the client's messages come through a socket.
static inline bool endpoint_has_client(const struct endpoint *endpoint) {
  return endpoint && (endpoint->role == ROLE_CHOSEN || endpoint->role == ROLE_CONNECTION);
}

// This returns the address that the client sends to, or else the one that it sends from.
struct address endpoint_address(const struct endpoint *endpoint, bool of_client);

// This stores an address for a caller, as accept() does. `out` may be null.
void address_store(struct address address, struct sockaddr *out, socklen_t *size);

// This opens a descriptor that never has anything to read. It returns minus an error if it cannot.
long open_silent_pipe(int flags);

// ---- options.c ----

// This returns the value that a socket's option was set to, or 0.
int option_of(const struct endpoint *endpoint, int level, int name);

// ---- transfer.c ----

// This receives as recvmsg() does on the real descriptor, but waits through waits.c. It returns
// minus an error if it fails.
long transfer_receive(int descriptor, struct msghdr *message, int flags);

// ---- interfaces.c ----

enum { LOOPBACK_INDEX = 1 };

// These take a netlink request and give its answer. They return a size, or minus an error.
long netlink_send(struct endpoint *endpoint, int descriptor, const struct msghdr *message);
long netlink_receive(struct endpoint *endpoint, int descriptor, struct msghdr *message, int flags);

// ---- waits.c ----

// This says that the calling thread serves the client, so its sleeps are skipped.
void waits_note_progress(void);

// This follows a call that found nothing to read. It returns once there is something, or false at
// once if the call is not to block.
bool waits_await_input(int descriptor, int flags);

// This moves the pinned clocks forward. They stand still until they are next read.
void waits_skip_time(int64_t ns);

// ---- words.c ----

// This takes tokens from a file that the server has just opened, if it is still starting up.
void words_note_file(const char *path, int descriptor);

// ---- client.c ----

// This clears what the last run has left, and prepares to send these messages.
void client_begin(const struct parts *messages);

// This reads what the server has sent, and returns how many bytes that was.
size_t client_read_replies(void);

// This connects, sends the next message, or hangs up. It returns false if nothing is left to do.
bool client_step(void);

// This closes the client's end of the connection, in the forkserver.
void client_end(void);

// ---- supervisor.c ----

// This notes the processes that the server has started so far, and returns whether there are any.
bool supervisor_begin(void);

// This plays the client for a forked run, ends all its processes, and returns its wait status.
int supervisor_wait(struct server *server, pid_t child);

// This ends the run's process if the supervisor has asked for that. A signal handler calls it.
void supervisor_obey(struct server *server);
