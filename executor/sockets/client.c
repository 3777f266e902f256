// This file plays the server's one client: it connects, sends each message in turn, and hangs up.
#include "engine/text.h"
#include "sockets/sockets.h"

enum {
  LONGEST_DATAGRAM = 65507,
  // A buffer that holds fewer bytes cannot be full, so the server is not waiting to send more.
  LEAST_FULL_BYTES = 128,
  LONGEST_STATUS = 12,
};

// This is how far the conversation has come. It is kept by whichever process plays the client.
static struct client {
  const struct parts *messages;
  enum { UNCONNECTED, TALKING, HUNG_UP } phase;
  int descriptor;
  bool is_closed;        // by the server
  uint32_t sent_bytes;   // of the current message
  uint32_t reply_size;   // of all replies so far
  uint32_t status_count; // the replies whose status has been counted
  uint64_t status;       // a hash of the latest
} client;

static void discard_waiting(int descriptor) {
  while (KERNEL(recvfrom, descriptor, 0, 0, MSG_DONTWAIT) >= 0)
    continue;
}

void client_begin(const struct parts *messages) {
  struct kraken_server_report *report = emulation.report;
  client = (struct client){.messages = messages, .descriptor = -1};
  report->sent_count = report->reply_ends[0] = report->full_read_count = 0;
  discard_waiting(FD_SERVER_END);
  if (report->type == SOCK_DGRAM)
    discard_waiting(FD_CLIENT_END);
}

// A reply's status is its first word and a number that follows, such as "HTTP/1.1 404" or "+OK". In
// a binary reply it is the first byte, unless that only repeats the message's, as an id does.
static uint64_t status_of(struct bytes reply, struct bytes message) {
  uint32_t size = 0, most = min_u32(reply.size, LONGEST_STATUS);
  while (size < most && reply.data[size] > ' ' && reply.data[size] < INT8_MAX)
    size++;
  if (size + 1 < most && reply.data[size] == ' ' && is_digit(reply.data[size + 1]))
    for (size++; size < most && is_digit(reply.data[size]);)
      size++;
  bool is_echo = message.size && reply.data[0] == message.data[0];
  return is_echo ? 0 : bytes_hash(reply.data, max_u32(size, 1));
}

// Each pair of statuses in a row is a feature, so a protocol's states count even without an edge.
static void note_reply(struct bytes reply) {
  struct engine *engine = emulation.server->engine;
  uint32_t sent = emulation.report->sent_count;
  if (client.status_count > sent)
    return;
  if (reply.size >= 2 && reply.data[0] == 0x15 && reply.data[1] == 3) // a TLS alert
    emulation_note(KRAKEN_NOTE_TLS);
  uint64_t status = status_of(reply, sent ? client.messages->items[sent - 1] : (struct bytes){0});
  if (!(engine->search.without & KRAKEN_STATES))
    emulation.states[hash_mix(hash_mix(1, client.status), status) % STATE_COUNTERS] = 1;
  client.status = status;
  client.status_count = sent + 1;
}

// Only a replay keeps the replies. A server that has sent too much is treated as having closed.
size_t client_read_replies(void) {
  struct kraken_server_report *report = emulation.report;
  uint32_t before = client.reply_size;
  while (client.descriptor >= 0 && !client.is_closed) {
    uint8_t *out =
        report->replies + (emulation.server->channel->setup.replay ? client.reply_size : 0);
    long size = KERNEL(recvfrom, client.descriptor, out, sizeof report->replies - client.reply_size,
                       MSG_DONTWAIT);
    if (size == -EAGAIN || (!size && report->type == SOCK_DGRAM))
      break;
    if (size > 0)
      note_reply((struct bytes){out, (uint32_t)size});
    client.reply_size += size > 0 ? (uint32_t)size : 0;
    client.is_closed = size <= 0 || client.reply_size == sizeof report->replies;
  }
  report->reply_ends[min_u32(report->sent_count, KRAKEN_MAX_PARTS)] = client.reply_size;
  return client.reply_size - before;
}

static void make_connection(void) {
  int ends[2];
  long result = KERNEL(socketpair, AF_UNIX, emulation.report->type | SOCK_CLOEXEC, 0, ends);
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
  struct msghdr message = {.msg_control = control, .msg_controllen = sizeof control};
  *CMSG_FIRSTHDR(&message) = (struct cmsghdr){CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
  bytes_move(CMSG_DATA(CMSG_FIRSTHDR(&message)), &ends[0], sizeof(int));
  if (as_libc(result) < 0 || as_libc(KERNEL(sendmsg, FD_CLIENT_END, &message, 0)) < 0)
    server_fail("cannot make the emulated connection");
  KERNEL(close, ends[0]);
  client.descriptor = ends[1];
  if (emulation.is_rewound) { // the server's descriptors get the same numbers as in a fork
    client.descriptor = (int)KERNEL(dup2, ends[1], FD_CONNECTION);
    KERNEL(close, ends[1]);
  }
}

// This returns false if there is no more to send, or if the server has stopped reading.
static bool send_more(void) {
  struct kraken_server_report *report = emulation.report;
  uint32_t index = report->sent_count - (client.sent_bytes > 0);
  if (client.is_closed || index >= client.messages->count)
    return false;
  struct bytes message = client.messages->items[index];
  if (report->type != SOCK_STREAM)
    message.size = min_u32(message.size, LONGEST_DATAGRAM);
  long size = KERNEL(sendto, client.descriptor, message.data + client.sent_bytes,
                     message.size - client.sent_bytes, MSG_DONTWAIT | MSG_NOSIGNAL);
  if (size < 0)
    return false;
  report->sent_count = index + 1;
  report->reply_ends[index + 1] = client.reply_size;
  client.sent_bytes = client.sent_bytes + size < message.size ? client.sent_bytes + size : 0;
  return true;
}

bool client_step(void) {
  emulation.run->steps++;
  if (client.phase == UNCONNECTED) {
    client.phase = TALKING;
    client.descriptor = FD_CLIENT_END;
    if (emulation.report->type != SOCK_DGRAM)
      return make_connection(), true;
  } else if (client_read_replies() >= LEAST_FULL_BYTES) {
    return true;
  }
  if (client.phase == TALKING && send_more())
    return true;
  if (client.phase == HUNG_UP || emulation.report->type == SOCK_DGRAM)
    return false;
  client.phase = HUNG_UP;
  KERNEL(shutdown, client.descriptor, SHUT_WR);
  return true;
}

void client_end(void) {
  client_read_replies();
  if (client.descriptor != FD_CLIENT_END)
    KERNEL(close, client.descriptor);
}
