// This file replaces the functions that read from and write to sockets.
#undef _FORTIFY_SOURCE
#include "sockets/sockets.h"

enum {
  // The kernel's buffer holds over 200 KiB, and charges each write up to this much besides.
  SAFELY_UNREAD_BYTES = 96 << 10,
  BYTES_PER_WRITE = 1024,
  LEAST_BUFFER_BYTES = 32, // a smaller read is likely to be of one field
};

// ---- Reading ----

long transfer_receive(int descriptor, struct msghdr *message, int flags) {
  long size = 0;
  while ((size = KERNEL(recvmsg, descriptor, message, flags | MSG_DONTWAIT)) == -EAGAIN)
    if (!waits_await_input(descriptor, flags))
      return size;
  waits_note_progress();
  return size;
}

static long receive_all(int descriptor, const struct iovec *parts, size_t count, int flags) {
  long total = 0;
  for (size_t i = 0; i < count; i++)
    for (struct iovec rest = parts[i]; rest.iov_len;) {
      long size =
          transfer_receive(descriptor, &(struct msghdr){.msg_iov = &rest, .msg_iovlen = 1}, flags);
      if (size <= 0)
        return total ? total : size;
      rest = (struct iovec){(char *)rest.iov_base + size, rest.iov_len - (size_t)size};
      total += size;
    }
  return total;
}

static size_t put_control(struct msghdr *message, int level, int type, struct bytes data) {
  struct cmsghdr *header = CMSG_FIRSTHDR(message);
  if (!header || message->msg_controllen < CMSG_LEN(data.size))
    return 0;
  *header = (struct cmsghdr){CMSG_LEN(data.size), level, type};
  bytes_move(CMSG_DATA(header), data.data, data.size);
  return min_u32(CMSG_SPACE(data.size), (uint32_t)message->msg_controllen);
}

// A server that has asked is told which address and interface a datagram came to.
static size_t describe_arrival(const struct endpoint *endpoint, struct msghdr *message) {
  struct address own = endpoint_address(endpoint, false);
  struct in_pktinfo v4 = {LOOPBACK_INDEX, own.v4.sin_addr, own.v4.sin_addr};
  struct in6_pktinfo v6 = {own.v6.sin6_addr, LOOPBACK_INDEX};
  if (endpoint->family == AF_INET && option_of(endpoint, IPPROTO_IP, IP_PKTINFO))
    return put_control(message, IPPROTO_IP, IP_PKTINFO, (struct bytes){(void *)&v4, sizeof v4});
  if (endpoint->family == AF_INET6 && option_of(endpoint, IPPROTO_IPV6, IPV6_RECVPKTINFO))
    return put_control(message, IPPROTO_IPV6, IPV6_PKTINFO, (struct bytes){(void *)&v6, sizeof v6});
  return 0;
}

// No answer ever comes to what the server itself has sent, so it is spared the wait for one.
static long receive_nothing(const struct endpoint *endpoint, int descriptor, int flags) {
  if (endpoint->type != SOCK_DGRAM)
    return -ENOTCONN;
  if (endpoint->role == ROLE_SILENT)
    return -EAGAIN;
  while (waits_await_input(descriptor, flags))
    continue;
  return -EAGAIN;
}

// Many servers take each read for a request. Triage cuts a longer message where they did.
static void note_read(const struct msghdr *message, long size) {
  struct kraken_server_report *report = emulation.report;
  uint32_t count = report->full_read_count;
  emulation.run->read_bytes += (uint32_t)size;
  if (size >= LEAST_BUFFER_BYTES && (size_t)size == message->msg_iov->iov_len &&
      count < KRAKEN_MAX_PARTS) {
    report->full_reads[count] = emulation.run->read_bytes;
    report->full_read_count = count + 1;
  }
}

static long receive(struct endpoint *endpoint, int descriptor, struct msghdr *message, int flags) {
  if (endpoint->role == ROLE_NETLINK)
    return as_libc(netlink_receive(endpoint, descriptor, message, flags));
  bool is_datagram = endpoint->role == ROLE_CHOSEN && endpoint->type == SOCK_DGRAM;
  if (!is_datagram && endpoint->role != ROLE_CONNECTION)
    return as_libc(receive_nothing(endpoint, descriptor, flags));
  struct msghdr bare = {.msg_iov = message->msg_iov, .msg_iovlen = message->msg_iovlen};
  long size = endpoint->type == SOCK_STREAM && (flags & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL
                  ? receive_all(descriptor, bare.msg_iov, bare.msg_iovlen, flags)
                  : transfer_receive(descriptor, &bare, flags);
  if (size < 0)
    return as_libc(size);
  emulation.server->channel->syscall_trace.read_input = true;
  if (endpoint->type == SOCK_STREAM && !(flags & MSG_PEEK))
    note_read(message, size);
  struct address sender = is_datagram ? endpoint_address(endpoint, true) : (struct address){0};
  address_store(sender, message->msg_name, &message->msg_namelen);
  message->msg_flags = bare.msg_flags;
  message->msg_controllen = is_datagram ? describe_arrival(endpoint, message) : 0;
  return size;
}

EXPORT ssize_t recvmsg(int descriptor, struct msghdr *message, int flags) {
  struct endpoint *endpoint = endpoint_at(descriptor);
  return endpoint ? receive(endpoint, descriptor, message, flags)
                  : next()->recvmsg(descriptor, message, flags);
}

EXPORT ssize_t readv(int descriptor, const struct iovec *parts, int count) {
  struct endpoint *endpoint = endpoint_at(descriptor);
  struct msghdr message = {.msg_iov = (struct iovec *)parts, .msg_iovlen = (size_t)count};
  return endpoint ? receive(endpoint, descriptor, &message, 0)
                  : next()->readv(descriptor, parts, count);
}

EXPORT ssize_t read(int descriptor, void *out, size_t size) {
  struct endpoint *endpoint = endpoint_at(descriptor);
  struct msghdr message = {.msg_iov = &(struct iovec){out, size}, .msg_iovlen = 1};
  return endpoint && size ? receive(endpoint, descriptor, &message, 0)
                          : next()->read(descriptor, out, size);
}

EXPORT ssize_t recvfrom(int descriptor, void *restrict out, size_t size, int flags,
                        __SOCKADDR_ARG sender, socklen_t *restrict sender_size) {
  struct endpoint *endpoint = endpoint_at(descriptor);
  if (!endpoint)
    return next()->recvfrom(descriptor, out, size, flags, sender, sender_size);
  bool wants_sender = sender.__sockaddr__ && sender_size;
  struct msghdr message = {.msg_name = wants_sender ? sender.__sockaddr__ : NULL,
                           .msg_namelen = wants_sender ? *sender_size : 0,
                           .msg_iov = &(struct iovec){out, size},
                           .msg_iovlen = 1};
  long result = receive(endpoint, descriptor, &message, flags);
  if (wants_sender)
    *sender_size = message.msg_namelen;
  return result;
}

EXPORT ssize_t recv(int descriptor, void *out, size_t size, int flags) {
  return recvfrom(descriptor, out, size, flags, (struct sockaddr *)NULL, NULL);
}

// Only one message waits at a time.
EXPORT int recvmmsg(int descriptor, struct mmsghdr *messages, unsigned count, int flags,
                    struct timespec *timeout) {
  struct endpoint *endpoint = endpoint_at(descriptor);
  if (!endpoint || !count)
    return next()->recvmmsg(descriptor, messages, count, flags, timeout);
  long size = receive(endpoint, descriptor, &messages->msg_hdr, flags & ~MSG_WAITFORONE);
  messages->msg_len = (unsigned)size;
  return size < 0 ? -1 : 1;
}

// Code that was built with _FORTIFY_SOURCE calls these, which would bypass the functions above.
_Noreturn void __chk_fail(void);

EXPORT ssize_t __read_chk(int descriptor, void *out, size_t size, size_t room) {
  return size > room ? (__chk_fail(), -1) : read(descriptor, out, size);
}

EXPORT ssize_t __recv_chk(int descriptor, void *out, size_t size, size_t room, int flags) {
  return size > room ? (__chk_fail(), -1) : recv(descriptor, out, size, flags);
}

EXPORT ssize_t __recvfrom_chk(int descriptor, void *out, size_t size, size_t room, int flags,
                              struct sockaddr *sender, socklen_t *sender_size) {
  return size > room ? (__chk_fail(), -1)
                     : recvfrom(descriptor, out, size, flags, sender, sender_size);
}

// ---- Writing ----

// In a rewound run, the client reads only when it is called, so a full buffer would never drain.
static void make_room(int descriptor, size_t size) {
  static size_t unread;
  if (!emulation.is_rewound || (unread += size + BYTES_PER_WRITE) <= SAFELY_UNREAD_BYTES)
    return;
  client_read_replies();
  unread = size + BYTES_PER_WRITE;
  if (size > SAFELY_UNREAD_BYTES && !(KERNEL(fcntl, descriptor, F_GETFL) & O_NONBLOCK))
    snapshot_need_fork(SYS_write);
}

// Whatever address a reply is sent to, it goes to the client.
static long transmit(struct endpoint *endpoint, int descriptor, const struct msghdr *message,
                     int flags) {
  size_t size = 0;
  for (size_t i = 0; i < message->msg_iovlen; i++)
    size += message->msg_iov[i].iov_len;
  if (endpoint->role == ROLE_NETLINK)
    return as_libc(netlink_send(endpoint, descriptor, message));
  if (endpoint->role != ROLE_CONNECTION && endpoint->type == SOCK_STREAM)
    return as_libc(-ENOTCONN);
  if (!endpoint_has_client(endpoint)) {
    if (endpoint->family != AF_UNIX)
      emulation_note(KRAKEN_NOTE_OUTGOING);
    return (long)size;
  }
  make_room(descriptor, size);
  struct msghdr bare = {.msg_iov = message->msg_iov, .msg_iovlen = message->msg_iovlen};
  return as_libc(KERNEL(sendmsg, descriptor, &bare, flags & (MSG_DONTWAIT | MSG_NOSIGNAL)));
}

EXPORT ssize_t sendmsg(int descriptor, const struct msghdr *message, int flags) {
  struct endpoint *endpoint = endpoint_at(descriptor);
  return endpoint ? transmit(endpoint, descriptor, message, flags)
                  : next()->sendmsg(descriptor, message, flags);
}

EXPORT ssize_t writev(int descriptor, const struct iovec *parts, int count) {
  struct endpoint *endpoint = endpoint_at(descriptor);
  struct msghdr message = {.msg_iov = (struct iovec *)parts, .msg_iovlen = (size_t)count};
  return endpoint ? transmit(endpoint, descriptor, &message, 0)
                  : next()->writev(descriptor, parts, count);
}

EXPORT ssize_t write(int descriptor, const void *data, size_t size) {
  struct endpoint *endpoint = endpoint_at(descriptor);
  struct msghdr message = {.msg_iov = &(struct iovec){(void *)data, size}, .msg_iovlen = 1};
  return endpoint ? transmit(endpoint, descriptor, &message, 0)
                  : next()->write(descriptor, data, size);
}

EXPORT ssize_t sendto(int descriptor, const void *data, size_t size, int flags,
                      __CONST_SOCKADDR_ARG address, socklen_t address_size) {
  struct endpoint *endpoint = endpoint_at(descriptor);
  struct msghdr message = {.msg_iov = &(struct iovec){(void *)data, size}, .msg_iovlen = 1};
  return endpoint ? transmit(endpoint, descriptor, &message, flags)
                  : next()->sendto(descriptor, data, size, flags, address, address_size);
}

EXPORT ssize_t send(int descriptor, const void *data, size_t size, int flags) {
  return sendto(descriptor, data, size, flags, (const struct sockaddr *)NULL, 0);
}

EXPORT int sendmmsg(int descriptor, struct mmsghdr *messages, unsigned count, int flags) {
  struct endpoint *endpoint = endpoint_at(descriptor);
  if (!endpoint)
    return next()->sendmmsg(descriptor, messages, count, flags);
  for (unsigned i = 0; i < count; i++) {
    long size = transmit(endpoint, descriptor, &messages[i].msg_hdr, flags);
    if (size < 0)
      return i ? (int)i : -1;
    messages[i].msg_len = (unsigned)size;
  }
  return (int)count;
}

EXPORT ssize_t sendfile(int descriptor, int file, off_t *offset, size_t size) {
  if (endpoint_has_client(endpoint_at(descriptor)))
    make_room(descriptor, size);
  return next()->sendfile(descriptor, file, offset, size);
}

EXPORT ssize_t sendfile64(int descriptor, int file, off64_t *offset, size_t size) {
  return sendfile(descriptor, file, offset, size);
}

// ---- stdio makes its own system calls, so only the supervisor can see it wait ----

static void note_stdio(int descriptor) {
  if (!endpoint_has_client(endpoint_at(descriptor)))
    return;
  snapshot_need_fork(SYS_read);
  emulation.server->channel->syscall_trace.read_input = emulation.run->uses_stdio = true;
}

EXPORT FILE *fdopen(int descriptor, const char *mode) {
  note_stdio(descriptor);
  return next()->fdopen(descriptor, mode);
}

EXPORT int dup2(int from, int to) {
  if (to == STDIN_FILENO || to == STDOUT_FILENO)
    note_stdio(from);
  return next()->dup2(from, to);
}
