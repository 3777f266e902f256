// This file replaces the functions that make, name and connect sockets.
#include "sockets/sockets.h"

#include <linux/netlink.h>

enum {
  MOST_ENDPOINTS = 1024,
  CLIENT_PORT = 40000,
  FIRST_FREE_PORT = 49152, // for a socket that asks for any port
  TYPE_BITS = 0xf,
};

static uint32_t count;
static struct endpoint endpoints[MOST_ENDPOINTS], connection;
static int chosen_descriptor = -1;

struct endpoint *endpoint_at(int descriptor) {
  struct stat status = {0};
  if (!count || KERNEL(fstat, descriptor, &status) < 0 ||
      !(S_ISSOCK(status.st_mode) || S_ISFIFO(status.st_mode)))
    return NULL;
  if (status.st_ino == emulation.run->connection)
    return &connection;
  for (uint32_t i = min_u32(count, MOST_ENDPOINTS); i--;)
    if (endpoints[i].inode == status.st_ino)
      return &endpoints[i];
  return NULL;
}

static ino_t inode_of(long descriptor) {
  struct stat status = {0};
  KERNEL(fstat, descriptor, &status);
  return status.st_ino;
}

// Through /proc, a pipe can be opened for both reading and writing, so it has no end to lose.
long open_silent_pipe(int flags) {
  int ends[2];
  struct text path;
  long result = KERNEL(pipe2, ends, O_CLOEXEC);
  if (result < 0)
    return result;
  KERNEL(close, ends[1]);
  text_around_number(&path, "/proc/self/fd/", (uint64_t)ends[0], "");
  long both = KERNEL(open, path.data, O_RDWR | (flags & O_NONBLOCK));
  result = both < 0 ? both : KERNEL(dup3, both, ends[0], flags & O_CLOEXEC);
  KERNEL(close, both);
  if (result < 0)
    KERNEL(close, ends[0]);
  return result;
}

// ---- Addresses ----

static socklen_t size_for(int family) {
  if (family == AF_INET || family == AF_INET6)
    return family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
  return family == AF_NETLINK ? sizeof(struct sockaddr_nl) : sizeof(sa_family_t);
}

static bool is_internet(const struct endpoint *endpoint) {
  return endpoint->family == AF_INET || endpoint->family == AF_INET6;
}

// This is how a socket for both families sees 127.0.0.1.
static const struct in6_addr mapped_loopback = {.s6_addr = {[10] = 0xff, 0xff, 127, 0, 0, 1}};

struct address endpoint_address(const struct endpoint *endpoint, bool of_client) {
  struct address address = endpoint->address;
  if (endpoint->family == AF_INET && !address.v4.sin_addr.s_addr)
    address.v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  if (endpoint->family == AF_INET6 && IN6_IS_ADDR_UNSPECIFIED(&address.v6.sin6_addr))
    address.v6.sin6_addr =
        option_of(endpoint, IPPROTO_IPV6, IPV6_V6ONLY) ? in6addr_loopback : mapped_loopback;
  if (of_client && is_internet(endpoint))
    address.v4.sin_port = htons(CLIENT_PORT); // both families keep the port in the same place
  else if (of_client)
    address.size = sizeof(sa_family_t);
  return address;
}

void address_store(struct address address, struct sockaddr *out, socklen_t *size) {
  if (!out)
    return;
  bytes_move(out, &address.any, min_u32(*size, address.size));
  *size = address.size;
}

// This words a socket as the flag --socket takes it.
static const char *name_of(const struct endpoint *endpoint, struct text *name) {
  const struct address *address = &endpoint->address;
  if (is_internet(endpoint))
    return text_around_number(
        name, endpoint->type == SOCK_DGRAM ? "udp:" : "tcp:", ntohs(address->v4.sin_port), "");
  const char *path = address->local.sun_path;
  uint32_t is_abstract = !*path, size = is_abstract;
  while (size + sizeof(sa_family_t) < address->size && path[size])
    size++;
  name->size = 0;
  text_add(name, bytes_of_string(is_abstract ? "unix:@" : "unix:"));
  return text_add(name, (struct bytes){(const uint8_t *)path + is_abstract, size - is_abstract});
}

// ---- Choosing the socket ----

static void list_listener(const struct text *name) {
  struct kraken_server_report *report = emulation.report;
  uint32_t listed = min_u32(report->listener_count, KRAKEN_MAX_LISTENERS);
  for (uint32_t i = 0; i < listed; i++)
    if (text_equal(report->listeners[i], name->data))
      return;
  if (listed < KRAKEN_MAX_LISTENERS) {
    bytes_move(report->listeners[listed], name->data, min_u32(name->size, KRAKEN_SOCKET_BYTES - 1));
    report->listener_count = listed + 1;
  }
}

static bool is_wanted(const char *name) {
  const char *wanted = emulation.server->channel->setup.socket;
  return text_equal(name, text_equal(wanted, "auto") ? emulation.report->listeners[0] : wanted);
}

// Of several sockets for one port, the first for IPv4 is chosen, since that is the client which a
// configuration is likeliest to let in. A server may also close a socket, and bind its port again.
static bool takes_over(const struct endpoint *endpoint) {
  struct endpoint *old = endpoint_at(chosen_descriptor);
  if (!endpoint_has_client(old))
    return true;
  if (old->family != AF_INET6 || endpoint->family != AF_INET)
    return false;
  long silent = open_silent_pipe((int)KERNEL(fcntl, chosen_descriptor, F_GETFL));
  KERNEL(dup3, silent, chosen_descriptor, O_CLOEXEC);
  KERNEL(close, silent);
  old->inode = inode_of(chosen_descriptor);
  old->role = ROLE_LISTENER;
  return true;
}

static void begin_listening(struct endpoint *endpoint, int descriptor) {
  struct text name;
  if (endpoint->role != ROLE_SILENT || emulation.run->steps ||
      !(is_internet(endpoint) || endpoint->family == AF_UNIX))
    return;
  endpoint->role = ROLE_LISTENER;
  name_of(endpoint, &name);
  list_listener(&name);
  if (!is_wanted(name.data) || !takes_over(endpoint))
    return;
  KERNEL(fcntl, FD_SERVER_END, F_SETFL, KERNEL(fcntl, descriptor, F_GETFL));
  KERNEL(dup3, FD_SERVER_END, descriptor, KERNEL(fcntl, descriptor, F_GETFD) ? O_CLOEXEC : 0);
  endpoint->inode = inode_of(descriptor);
  endpoint->role = ROLE_CHOSEN;
  connection = (struct endpoint){.role = ROLE_CONNECTION,
                                 .family = endpoint->family,
                                 .type = endpoint->type,
                                 .protocol = endpoint->protocol,
                                 .address = endpoint_address(endpoint, false)};
  chosen_descriptor = descriptor;
  emulation.report->type = (uint32_t)endpoint->type;
  emulation.run->is_listening = true;
}

// ---- The replaced functions. Each acts as its manual page says, on an emulated socket. ----

static bool is_ordinary(int family, int type, int protocol) {
  if (family == AF_INET || family == AF_INET6)
    return (type == SOCK_STREAM || type == SOCK_DGRAM) && protocol != IPPROTO_SCTP;
  return family == AF_UNIX || (family == AF_NETLINK && protocol == NETLINK_ROUTE);
}

EXPORT int socket(int family, int type, int protocol) {
  if (!emulation.server)
    return next()->socket(family, type, protocol);
  uint32_t index = __atomic_fetch_add(&count, 1, __ATOMIC_SEQ_CST);
  long descriptor = index < MOST_ENDPOINTS ? open_silent_pipe(type) : -EMFILE;
  if (descriptor < 0)
    return (int)as_libc(descriptor);
  if (!is_ordinary(family, type & TYPE_BITS, protocol))
    emulation_note(KRAKEN_NOTE_OTHER_KIND);
  endpoints[index] = (struct endpoint){
      .inode = inode_of(descriptor),
      .role = family == AF_NETLINK ? ROLE_NETLINK : ROLE_SILENT,
      .family = family,
      .type = type & TYPE_BITS,
      .protocol = protocol,
      .address = {.size = size_for(family), .any = {.sa_family = (sa_family_t)family}},
  };
  return (int)descriptor;
}

// The sandbox refuses a pair of datagram sockets, since those can send to any address.
EXPORT int socketpair(int family, int type, int protocol, int ends[2]) {
  if (emulation.server && (type & TYPE_BITS) == SOCK_DGRAM)
    type = (type & ~TYPE_BITS) | SOCK_SEQPACKET;
  return next()->socketpair(family, type, protocol, ends);
}

static void give_port(struct endpoint *endpoint) {
  if (is_internet(endpoint) && !endpoint->address.v4.sin_port)
    endpoint->address.v4.sin_port = htons((uint16_t)(FIRST_FREE_PORT + (endpoint - endpoints)));
}

EXPORT int bind(int descriptor, __CONST_SOCKADDR_ARG wanted, socklen_t size) {
  struct endpoint *endpoint = endpoint_at(descriptor);
  if (!endpoint)
    return next()->bind(descriptor, wanted, size);
  struct address *address = &endpoint->address;
  address->size = endpoint->family == AF_UNIX ? min_u32(size, sizeof address->local)
                                              : size_for(endpoint->family);
  bytes_move(&address->any, wanted.__sockaddr__, min_u32(size, address->size));
  bool is_named = is_internet(endpoint) ? address->v4.sin_port : size > sizeof(sa_family_t);
  give_port(endpoint);
  if (endpoint->type == SOCK_DGRAM && is_named)
    begin_listening(endpoint, descriptor);
  return 0;
}

EXPORT int listen(int descriptor, int backlog) {
  struct endpoint *endpoint = endpoint_at(descriptor);
  if (!endpoint)
    return next()->listen(descriptor, backlog);
  if (endpoint->type == SOCK_DGRAM)
    return (int)as_libc(-EOPNOTSUPP);
  give_port(endpoint);
  begin_listening(endpoint, descriptor);
  return 0;
}

// Connecting a datagram socket sends nothing, so that succeeds.
EXPORT int connect(int descriptor, __CONST_SOCKADDR_ARG address, socklen_t size) {
  struct endpoint *endpoint = endpoint_at(descriptor);
  if (!endpoint)
    return next()->connect(descriptor, address, size);
  if (endpoint->role == ROLE_NETLINK || (endpoint->type == SOCK_DGRAM && is_internet(endpoint)))
    return 0;
  if (endpoint->type != SOCK_DGRAM)
    emulation_note(KRAKEN_NOTE_OUTGOING);
  return (int)as_libc(-ECONNREFUSED);
}

EXPORT int accept4(int descriptor, __SOCKADDR_ARG peer, socklen_t *restrict size, int flags) {
  const struct endpoint *endpoint = endpoint_at(descriptor);
  if (!endpoint)
    return next()->accept4(descriptor, peer, size, flags);
  if (endpoint->type == SOCK_DGRAM || endpoint->role == ROLE_CONNECTION)
    return (int)as_libc(-EINVAL);
  if (endpoint->role != ROLE_CHOSEN) {
    while (waits_await_input(descriptor, 0))
      continue;
    return (int)as_libc(-EAGAIN);
  }
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
  struct msghdr message = {.msg_control = control, .msg_controllen = sizeof control};
  long result = transfer_receive(descriptor, &message, flags & SOCK_CLOEXEC ? MSG_CMSG_CLOEXEC : 0);
  if (result < 0 || !message.msg_controllen)
    return (int)as_libc(result < 0 ? result : -EMFILE);
  int accepted = -1;
  bytes_move(&accepted, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof accepted);
  if (flags & SOCK_NONBLOCK)
    KERNEL(fcntl, accepted, F_SETFL, O_NONBLOCK);
  emulation.run->connection = inode_of(accepted);
  address_store(endpoint_address(endpoint, true), peer.__sockaddr__, size);
  return accepted;
}

EXPORT int accept(int descriptor, __SOCKADDR_ARG peer, socklen_t *restrict size) {
  return accept4(descriptor, peer, size, 0);
}

// The chosen socket must last for all runs, so only a connection is really shut down.
EXPORT int shutdown(int descriptor, int how) {
  const struct endpoint *endpoint = endpoint_at(descriptor);
  return endpoint && endpoint->role != ROLE_CONNECTION ? 0 : next()->shutdown(descriptor, how);
}

EXPORT int getsockname(int descriptor, __SOCKADDR_ARG out, socklen_t *restrict size) {
  const struct endpoint *endpoint = endpoint_at(descriptor);
  if (!endpoint)
    return next()->getsockname(descriptor, out, size);
  return address_store(endpoint->address, out.__sockaddr__, size), 0;
}

EXPORT int getpeername(int descriptor, __SOCKADDR_ARG out, socklen_t *restrict size) {
  const struct endpoint *endpoint = endpoint_at(descriptor);
  if (!endpoint)
    return next()->getpeername(descriptor, out, size);
  if (endpoint->role != ROLE_CONNECTION)
    return (int)as_libc(-ENOTCONN);
  return address_store(endpoint_address(endpoint, true), out.__sockaddr__, size), 0;
}
