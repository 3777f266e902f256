// The protocol of the test servers. Its planted bug needs LOGIN, ORDER and REFUND, in that order.
#pragma once

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define GREETING "220 shop\r\n"

enum { PORT = 7070 };

struct visit {
  int is_known, has_ordered;
};

static int is(const char *message, size_t size, const char *word) {
  return size >= strlen(word) && memcmp(message, word, strlen(word)) == 0;
}

static __attribute__((noinline)) void refund(void) { abort(); }

static const char *answer(struct visit *visit, const char *message, size_t size) {
  if (is(message, size, "LOGIN")) {
    *visit = (struct visit){.is_known = 1};
    return "230 welcome\r\n";
  }
  if (!visit->is_known)
    return "530 who?\r\n";
  if (is(message, size, "ORDER")) {
    visit->has_ordered = 1;
    return "250 ordered\r\n";
  }
  if (visit->has_ordered && is(message, size, "REFUND"))
    refund();
  visit->has_ordered = 0;
  return "500 what?\r\n";
}

static struct sockaddr_in address_of(int port) {
  return (struct sockaddr_in){
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

static void need(int has_worked, const char *what) {
  if (!has_worked) {
    perror(what);
    exit(3);
  }
}
