// One server in many styles. Its argument names the style.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "shop.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/un.h>
#include <sys/wait.h>

static int listener;

static int open_at(int type, const void *address, socklen_t size) {
  int handle = socket(((const struct sockaddr *)address)->sa_family, type, 0);
  need(handle >= 0, "socket");
  need(bind(handle, address, size) == 0, "bind");
  need(type == SOCK_DGRAM || listen(handle, 4) == 0, "listen");
  return handle;
}

static int open_port(int type, int port) {
  struct sockaddr_in address = address_of(port);
  return open_at(type, &address, sizeof address);
}

static void say(int client, const char *text) { send(client, text, strlen(text), MSG_NOSIGNAL); }

static int greet(void) {
  int client = accept(listener, NULL, NULL);
  if (client >= 0)
    say(client, GREETING);
  return client;
}

// This returns 0, and closes the connection, once the client has gone.
static int serve_one(int client, struct visit *visit) {
  char message[256];
  ssize_t size = read(client, message, sizeof message);
  if (size <= 0)
    return close(client), 0;
  const char *reply = answer(visit, message, (size_t)size);
  if (reply[1] == '3' && reply[0] == '5')
    sleep(3); // to slow down guessing
  say(client, reply);
  return 1;
}

static void *serve_all(void *client) {
  struct visit visit = {0};
  while (serve_one((int)(long)client, &visit))
    continue;
  return NULL;
}

static void *in_turn(void *unused) {
  for (;;)
    serve_all((void *)(long)greet());
}

static void by_select(void) {
  struct visit visit = {0};
  for (int client = -1;;) {
    fd_set ready;
    FD_ZERO(&ready);
    FD_SET(client < 0 ? listener : client, &ready);
    if (select(FD_SETSIZE, &ready, NULL, NULL, &(struct timeval){5, 0}) <= 0)
      continue;
    if (FD_ISSET(listener, &ready))
      client = greet();
    else if (!serve_one(client, &visit))
      client = -1;
  }
}

static void by_poll(void) {
  struct visit visit = {0};
  struct pollfd sources[] = {{listener, POLLIN, 0}, {-1, POLLIN, 0}, {0, POLLIN, 0}};
  while (poll(sources, 3, 1000) >= 0 && !sources[2].revents) {
    if (sources[1].revents && !serve_one(sources[1].fd, &visit))
      sources[1].fd = -1;
    if (sources[0].revents)
      sources[1].fd = greet();
  }
}

// It takes one client only, which changes the epoll instance that the next run must find as it was.
static void by_epoll(void) {
  struct visit visit = {0};
  int instance = epoll_create1(0);
  struct epoll_event event = {EPOLLIN | EPOLLET, {.fd = listener}};
  need(epoll_ctl(instance, EPOLL_CTL_ADD, listener, &event) == 0, "epoll_ctl");
  while (epoll_wait(instance, &event, 1, -1) == 1)
    if (event.data.fd == listener) {
      event = (struct epoll_event){EPOLLIN, {.fd = greet()}};
      need(epoll_ctl(instance, EPOLL_CTL_DEL, listener, NULL) == 0, "epoll_ctl");
      need(epoll_ctl(instance, EPOLL_CTL_ADD, event.data.fd, &event) == 0, "epoll_ctl");
    } else {
      serve_one(event.data.fd, &visit);
    }
}

static void by_looking(void) {
  struct visit visit = {0};
  fcntl(listener, F_SETFL, O_NONBLOCK);
  for (int client = -1;; usleep(50000))
    if (client < 0)
      client = greet();
    else if (recv(client, &(char){0}, 1, MSG_DONTWAIT | MSG_PEEK) >= 0 &&
             !serve_one(client, &visit))
      client = -1;
}

static void by_threads(void) {
  for (pthread_t thread;; pthread_detach(thread))
    pthread_create(&thread, NULL, serve_all, (void *)(long)greet());
}

static int handover[2];

static void *take_clients(void *unused) {
  for (int client; read(handover[0], &client, sizeof client) > 0;)
    serve_all((void *)(long)client);
  return NULL;
}

static void by_pool(void) {
  pthread_t thread;
  need(pipe(handover) == 0, "pipe");
  for (int i = 0; i < 2; i++)
    pthread_create(&thread, NULL, take_clients, NULL);
  for (int client; (client = greet()) >= 0;)
    need(write(handover[1], &client, sizeof client) > 0, "write");
}

static void by_processes(void) {
  signal(SIGCHLD, SIG_IGN);
  for (int client;; close(client))
    if ((client = greet()) >= 0 && fork() == 0) {
      close(listener);
      serve_all((void *)(long)client);
      exit(0);
    }
}

static void by_workers(void) {
  for (int i = 0; i < 3; i++)
    if (fork() == 0)
      in_turn(NULL);
  while (wait(NULL) > 0)
    continue;
}

static void by_stdio(void) {
  for (;;) {
    struct visit visit = {0};
    FILE *stream = fdopen(greet(), "r");
    for (char line[256]; fgets(line, sizeof line, stream);)
      dprintf(fileno(stream), "%s", answer(&visit, line, strlen(line)));
    fclose(stream);
  }
}

static void as_daemon(void) {
  need(daemon(0, 0) == 0, "daemon");
  FILE *pid_file = fopen("/run/kraken-test-shop.pid", "w");
  need(pid_file && fprintf(pid_file, "%d\n", getpid()) > 0 && fclose(pid_file) == 0, "pid file");
  if (getuid() == 0)
    need(!setgroups(0, NULL) && !setgid(65534) && !setuid(65534) && setuid(0), "privileges");
  for (int each = listener + 1; each < 1024; each++)
    close(each);
  closefrom(listener + 1);
  by_select();
}

static void by_datagrams(void) {
  struct visit visit = {0};
  for (char message[256];;) {
    struct sockaddr_in peer;
    socklen_t peer_size = sizeof peer;
    ssize_t size = recvfrom(listener, message, sizeof message, 0, &peer, &peer_size);
    need(size >= 0 && peer.sin_addr.s_addr == htonl(INADDR_LOOPBACK), "recvfrom");
    const char *reply = answer(&visit, message, (size_t)size);
    sendto(listener, reply, strlen(reply), 0, &peer, peer_size);
  }
}

static void with_backend(void) {
  struct sockaddr_in backend = address_of(PORT + 2);
  open_port(SOCK_DGRAM, PORT + 1);
  need(connect(socket(AF_INET, SOCK_STREAM, 0), &backend, sizeof backend) < 0, "connect");
  in_turn(NULL);
}

static void with_long_replies(void) {
  static char page[1 << 18];
  for (int client = greet(); read(client, page, 1) > 0;) {
    for (int i = 0; i < 1000; i++)
      say(client, "line\n");
    if (page[0] == 'B')
      need(write(client, page, sizeof page) == sizeof page, "write");
    if (page[0] == '!')
      refund();
  }
}

static void with_faults(void) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static char *volatile kept __attribute__((unused));
  for (char command[8];;) {
    int client = greet();
    while (read(client, command, sizeof command) > 0) {
      if (command[0] == 'L')
        pthread_mutex_lock(&lock);
      if (command[0] == 'K')
        kept = malloc(100);
    }
    kept = NULL;
    close(client);
  }
}

static void blocking(void) { in_turn(NULL); }

static const struct {
  const char *name;
  void (*serve)(void);
} styles[] = {
    {"blocking", blocking},  {"select", by_select},       {"poll", by_poll},
    {"epoll", by_epoll},     {"looking", by_looking},     {"threads", by_threads},
    {"pool", by_pool},       {"processes", by_processes}, {"workers", by_workers},
    {"stdio", by_stdio},     {"daemon", as_daemon},       {"udp", by_datagrams},
    {"unix", blocking},      {"backend", with_backend},   {"long", with_long_replies},
    {"faults", with_faults},
};

int main(int count, char **words) {
  const char *style = count > 1 ? words[1] : "blocking";
  if (strcmp(style, "unix") == 0)
    listener = open_at(SOCK_STREAM, &(struct sockaddr_un){AF_UNIX, "shop.sock"},
                       sizeof(struct sockaddr_un));
  else
    listener = open_port(strcmp(style, "udp") == 0 ? SOCK_DGRAM : SOCK_STREAM, PORT);
  for (size_t i = 0; i < sizeof styles / sizeof *styles; i++)
    if (strcmp(style, styles[i].name) == 0)
      styles[i].serve();
  fputs("there is no such style\n", stderr);
  return 2;
}
