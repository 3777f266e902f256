// This file answers a server's questions about the network interfaces. There is one: the loopback.
#include "sockets/sockets.h"

#include <linux/rtnetlink.h>
#include <net/if_arp.h>
#include <stdarg.h>

enum { LOOPBACK_FLAGS = IFF_UP | IFF_LOOPBACK | IFF_RUNNING, LOOPBACK_MTU = 65536 };

#define LOOPBACK_NAME "lo"

static struct sockaddr_in v4_address(uint32_t address) {
  return (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(address)}};
}

// ---- netlink ----

// An answer is a series of netlink messages, each of which ends in a series of attributes.
struct answer {
  uint32_t size, sequence;
  struct nlmsghdr *last;
  _Alignas(struct nlmsghdr) uint8_t data[512];
};

static void append(struct answer *answer, const void *data, uint32_t size) {
  bytes_move(answer->data + answer->size, data, size);
  answer->size += NLMSG_ALIGN(size);
  answer->last->nlmsg_len += NLMSG_ALIGN(size);
}

static void add_message(struct answer *answer, uint16_t type, const void *data, uint32_t size) {
  struct nlmsghdr header = {0, type, NLM_F_MULTI, answer->sequence, 0};
  answer->last = (struct nlmsghdr *)(answer->data + answer->size);
  append(answer, &header, sizeof header);
  append(answer, data, size);
}

static void add_attribute(struct answer *answer, uint16_t type, const void *data, uint32_t size) {
  append(answer, &(struct rtattr){(uint16_t)RTA_LENGTH(size), type}, sizeof(struct rtattr));
  append(answer, data, size);
}

static void add_address(struct answer *answer, uint8_t family, const void *address, uint32_t size) {
  struct ifaddrmsg header = {family, family == AF_INET ? 8 : 128, IFA_F_PERMANENT, RT_SCOPE_HOST,
                             LOOPBACK_INDEX};
  add_message(answer, RTM_NEWADDR, &header, sizeof header);
  add_attribute(answer, IFA_ADDRESS, address, size);
  if (family == AF_INET) {
    add_attribute(answer, IFA_LOCAL, address, size);
    add_attribute(answer, IFA_LABEL, LOOPBACK_NAME, sizeof LOOPBACK_NAME);
  }
}

// Any other list, such as that of the routes, is empty. As from the kernel, its end comes alone.
static void write_answer(struct answer *answer, struct netlink_request request) {
  struct ifinfomsg link = {
      .ifi_type = ARPHRD_LOOPBACK, .ifi_index = LOOPBACK_INDEX, .ifi_flags = LOOPBACK_FLAGS};
  int type = request.is_answered_partly ? 0 : request.type;
  if (type == RTM_GETLINK) {
    add_message(answer, RTM_NEWLINK, &link, sizeof link);
    add_attribute(answer, IFLA_IFNAME, LOOPBACK_NAME, sizeof LOOPBACK_NAME);
  }
  if (type == RTM_GETADDR && request.family != AF_INET6)
    add_address(answer, AF_INET, &(uint32_t){htonl(INADDR_LOOPBACK)}, sizeof(uint32_t));
  if (type == RTM_GETADDR && request.family != AF_INET)
    add_address(answer, AF_INET6, &in6addr_loopback, sizeof in6addr_loopback);
  if (!answer->size)
    add_message(answer, NLMSG_DONE, &(int){0}, sizeof(int));
}

// A byte in the socket's pipe makes it readable for as long as an answer waits.
long netlink_send(struct endpoint *endpoint, int descriptor, const struct msghdr *message) {
  const struct iovec *first = message->msg_iov;
  if (!message->msg_iovlen || first->iov_len < NLMSG_HDRLEN)
    return -EINVAL;
  const struct nlmsghdr *header = first->iov_base;
  uint8_t family = first->iov_len > NLMSG_HDRLEN ? *(const uint8_t *)NLMSG_DATA(header) : 0;
  if (!endpoint->request.type)
    KERNEL(write, descriptor, "", 1);
  endpoint->request = (struct netlink_request){header->nlmsg_seq,
                                               header->nlmsg_type | !header->nlmsg_type, family, 0};
  return (long)first->iov_len;
}

long netlink_receive(struct endpoint *endpoint, int descriptor, struct msghdr *message, int flags) {
  struct netlink_request *request = &endpoint->request;
  while (!request->type)
    if (!waits_await_input(descriptor, flags))
      return -EAGAIN;
  struct answer answer = {.sequence = request->sequence};
  write_answer(&answer, *request);
  uint32_t size =
      message->msg_iovlen ? min_u32(answer.size, (uint32_t)message->msg_iov->iov_len) : 0;
  if (size)
    bytes_move(message->msg_iov->iov_base, answer.data, size);
  struct address kernel = {.size = sizeof(struct sockaddr_nl), .any = {.sa_family = AF_NETLINK}};
  address_store(kernel, message->msg_name, &message->msg_namelen);
  message->msg_flags = size < answer.size ? MSG_TRUNC : 0;
  message->msg_controllen = 0;
  if (!(flags & MSG_PEEK)) {
    request->is_answered_partly = true;
    if (answer.last->nlmsg_type == NLMSG_DONE && KERNEL(read, descriptor, &(char){0}, 1))
      request->type = 0;
  }
  return flags & MSG_TRUNC ? answer.size : size;
}

// ---- ioctl ----

static void describe_loopback(struct ifreq *out, unsigned long request) {
  uint32_t address = request == SIOCGIFNETMASK ? IN_CLASSA_NET : INADDR_LOOPBACK;
  bytes_move(out->ifr_name, LOOPBACK_NAME, sizeof LOOPBACK_NAME);
  if (request == SIOCGIFFLAGS)
    out->ifr_flags = LOOPBACK_FLAGS;
  else if (request == SIOCGIFINDEX || request == SIOCGIFNAME || request == SIOCGIFMTU)
    out->ifr_ifindex = request == SIOCGIFMTU ? LOOPBACK_MTU : LOOPBACK_INDEX;
  else if (request == SIOCGIFHWADDR)
    out->ifr_hwaddr = (struct sockaddr){.sa_family = ARPHRD_LOOPBACK};
  else
    bytes_move(&out->ifr_addr, (struct sockaddr_in[]){v4_address(address)}, sizeof out->ifr_addr);
}

static long answer_request(unsigned long request, void *argument) {
  struct ifreq *one = argument;
  struct ifconf *list = argument;
  switch (request) {
  case SIOCGIFCONF:
    if (list->ifc_req && (size_t)list->ifc_len >= sizeof *one)
      describe_loopback(list->ifc_req, SIOCGIFADDR);
    list->ifc_len = sizeof *one;
    return 0;
  case SIOCGIFNAME:
    return one->ifr_ifindex == LOOPBACK_INDEX ? (describe_loopback(one, request), 0) : -ENODEV;
  case SIOCGIFFLAGS:
  case SIOCGIFINDEX:
  case SIOCGIFMTU:
  case SIOCGIFHWADDR:
  case SIOCGIFADDR:
  case SIOCGIFNETMASK:
    return text_equal(one->ifr_name, LOOPBACK_NAME) ? (describe_loopback(one, request), 0)
                                                    : -ENODEV;
  default:
    return -EOPNOTSUPP;
  }
}

EXPORT int ioctl(int descriptor, unsigned long request, ...) {
  va_list rest;
  va_start(rest, request);
  void *argument = va_arg(rest, void *);
  va_end(rest);
  if (request >= SIOCGIFNAME && request <= SIOCDEVPRIVATE && endpoint_at(descriptor))
    return (int)as_libc(answer_request(request, argument));
  return next()->ioctl(descriptor, request, argument);
}

// ---- The C library's own functions would open a real socket ----

EXPORT unsigned if_nametoindex(const char *name) {
  if (!emulation.server)
    return next()->if_nametoindex(name);
  return text_equal(name, LOOPBACK_NAME) ? LOOPBACK_INDEX : (errno = ENODEV, 0);
}

EXPORT char *if_indextoname(unsigned index, char name[IF_NAMESIZE]) {
  if (!emulation.server)
    return next()->if_indextoname(index, name);
  bytes_move(name, LOOPBACK_NAME, sizeof LOOPBACK_NAME);
  return index == LOOPBACK_INDEX ? name : (errno = ENXIO, NULL);
}

// The list is one block, as freeifaddrs() expects.
EXPORT int getifaddrs(struct ifaddrs **out) {
  if (!emulation.server)
    return next()->getifaddrs(out);
  struct {
    struct ifaddrs entry;
    struct sockaddr_in address, mask;
  } *list = calloc(1, sizeof *list);
  if (!list)
    return -1;
  list->address = v4_address(INADDR_LOOPBACK);
  list->mask = v4_address(IN_CLASSA_NET);
  list->entry = (struct ifaddrs){.ifa_name = LOOPBACK_NAME,
                                 .ifa_flags = LOOPBACK_FLAGS,
                                 .ifa_addr = (struct sockaddr *)&list->address,
                                 .ifa_netmask = (struct sockaddr *)&list->mask};
  *out = &list->entry;
  return 0;
}
