// The test server, on libevent.
#include "shop.h"

#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/listener.h>

static struct visit visit;

static void on_message(struct bufferevent *client, void *unused) {
  char message[256];
  const char *reply = answer(&visit, message, bufferevent_read(client, message, sizeof message));
  bufferevent_write(client, reply, strlen(reply));
}

static void on_end(struct bufferevent *client, short what, void *unused) {
  bufferevent_free(client);
}

static void on_client(struct evconnlistener *listener, int handle, struct sockaddr *peer, int size,
                      void *loop) {
  struct bufferevent *client = bufferevent_socket_new(loop, handle, BEV_OPT_CLOSE_ON_FREE);
  bufferevent_setcb(client, on_message, NULL, on_end, NULL);
  bufferevent_enable(client, EV_READ);
  bufferevent_write(client, GREETING, strlen(GREETING));
}

int main(void) {
  struct event_base *loop = event_base_new();
  struct sockaddr_in address = address_of(PORT);
  need(evconnlistener_new_bind(loop, on_client, loop, LEV_OPT_REUSEABLE, -1,
                               (struct sockaddr *)&address, sizeof address) != NULL,
       "listen");
  return event_base_dispatch(loop);
}
