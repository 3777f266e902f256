// The test server, on libuv.
#include "shop.h"

#include <uv.h>

static struct visit visit;
static uv_tcp_t listener, client;

static void say(const char *text) {
  uv_try_write((uv_stream_t *)&client, &(uv_buf_t){(char *)text, strlen(text)}, 1);
}

static void give_buffer(uv_handle_t *handle, size_t wanted, uv_buf_t *buffer) {
  static char message[256];
  *buffer = uv_buf_init(message, sizeof message);
}

static void on_message(uv_stream_t *stream, ssize_t size, const uv_buf_t *buffer) {
  if (size > 0)
    say(answer(&visit, buffer->base, (size_t)size));
  else if (size < 0)
    uv_close((uv_handle_t *)stream, NULL);
}

static void on_client(uv_stream_t *stream, int status) {
  uv_tcp_init(uv_default_loop(), &client);
  need(uv_accept(stream, (uv_stream_t *)&client) == 0, "accept");
  say(GREETING);
  uv_read_start((uv_stream_t *)&client, give_buffer, on_message);
}

int main(void) {
  struct sockaddr_in address = address_of(PORT);
  uv_tcp_init(uv_default_loop(), &listener);
  need(uv_tcp_bind(&listener, (struct sockaddr *)&address, 0) == 0, "bind");
  need(uv_listen((uv_stream_t *)&listener, 4, on_client) == 0, "listen");
  return uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}
