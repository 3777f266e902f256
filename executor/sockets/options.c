// This file replaces the functions for socket options. An option is remembered, and has no effect.
#include "sockets/sockets.h"

#include <netinet/tcp.h>

enum { USUAL_BUFFER_BYTES = 212992, USUAL_SEGMENT_BYTES = 32768 };

static struct socket_option *find(const struct endpoint *endpoint, int level, int name) {
  for (uint32_t i = 0; i < endpoint->option_count; i++)
    if (endpoint->options[i].level == level && endpoint->options[i].name == name)
      return (struct socket_option *)&endpoint->options[i];
  return NULL;
}

int option_of(const struct endpoint *endpoint, int level, int name) {
  const struct socket_option *option = find(endpoint, level, name);
  return option ? option->value : 0;
}

EXPORT int setsockopt(int descriptor, int level, int name, const void *value, socklen_t size) {
  struct endpoint *endpoint = endpoint_at(descriptor);
  if (!endpoint)
    return next()->setsockopt(descriptor, level, name, value, size);
  struct socket_option *option = find(endpoint, level, name);
  if (!option && endpoint->option_count < COUNT_OF(endpoint->options))
    option = &endpoint->options[endpoint->option_count++];
  if (option) {
    *option = (struct socket_option){level, name, 0};
    bytes_move(&option->value, value, min_u32(size, sizeof option->value));
  }
  return 0;
}

static int state_of(int descriptor) {
  struct pollfd hang_up = {descriptor, POLLRDHUP, 0};
  return KERNEL(poll, &hang_up, 1, 0) > 0 ? TCP_CLOSE_WAIT : TCP_ESTABLISHED;
}

static int default_of(const struct endpoint *endpoint, int descriptor, int level, int name) {
  if (level == IPPROTO_TCP)
    return name == TCP_INFO ? state_of(descriptor) : name == TCP_MAXSEG ? USUAL_SEGMENT_BYTES : 0;
  switch (level == SOL_SOCKET ? name : 0) {
  case SO_TYPE:
    return endpoint->type;
  case SO_DOMAIN:
    return endpoint->family;
  case SO_PROTOCOL:
    return endpoint->protocol;
  case SO_ACCEPTCONN:
    return endpoint->type != SOCK_DGRAM &&
           (endpoint->role == ROLE_CHOSEN || endpoint->role == ROLE_LISTENER);
  case SO_SNDBUF:
  case SO_RCVBUF:
    return USUAL_BUFFER_BYTES;
  default:
    return 0;
  }
}

// A structure, such as TCP_INFO's, is all zeros after its first field.
EXPORT int getsockopt(int descriptor, int level, int name, void *restrict out,
                      socklen_t *restrict size) {
  const struct endpoint *endpoint = endpoint_at(descriptor);
  bool is_real = level == SOL_SOCKET && name == SO_PEERCRED && endpoint_has_client(endpoint);
  if (!endpoint || is_real)
    return next()->getsockopt(descriptor, level, name, out, size);
  const struct socket_option *option = find(endpoint, level, name);
  int value = option ? option->value : default_of(endpoint, descriptor, level, name);
  if (level == IPPROTO_IP && name == IP_OPTIONS)
    *size = 0;
  bytes_fill(out, 0, *size);
  bytes_move(out, &value, min_u32(*size, sizeof value));
  return 0;
}
