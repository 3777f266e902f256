// Lists an archive: "ARCH", a version, and entries. An entry is a four-letter tag, a 16-bit length,
// a body, and the 16-bit sum of the body.
#include "planted.h"

struct span {
  const uint8_t *data;
  size_t size;
};

static uint32_t number_at(struct span in, size_t at, size_t width) {
  uint32_t value = 0;
  for (size_t i = 0; i < width && at + i < in.size; i++)
    value |= (uint32_t)in.data[at + i] << 8 * i;
  return value;
}

static struct span after(struct span in, size_t count) {
  return count < in.size ? (struct span){in.data + count, in.size - count}
                         : (struct span){in.data, 0};
}

static void keep_name(struct span name) {
  if (FIXED(1) && name.size > 48)
    return;
  char *copy = malloc(48);
  memcpy(copy, name.data, name.size);
  use(copy);
  free(copy);
}

static void join_path(struct span folder, struct span name) {
  char path[40];
  if (folder.size > 24 || name.size > 24 || (FIXED(2) && folder.size + name.size >= sizeof path))
    return;
  memcpy(path, folder.data, folder.size);
  path[folder.size] = '/';
  memcpy(path + folder.size + 1, name.data, name.size);
  use(path);
}

static void show_ratio(uint32_t packed, uint32_t header) {
  if (packed < header || (FIXED(3) && packed == header))
    return;
  sink = 1000000 / (packed - header);
}

static void read_attribute(struct span body) {
  size_t index = number_at(body, 2, 1) % 64;
  if (number_at(body, 0, 2) != 0x5455 || (FIXED(4) && index >= body.size))
    return;
  uint8_t *copy = malloc(body.size);
  memcpy(copy, body.data, body.size);
  use(copy);
  sink = copy[index];
  free(copy);
}

static __attribute__((noinline)) uint32_t step_of(struct span body, size_t at) {
  sink++;
  return number_at(body, at, 1) & 15;
}

static void skip_blocks(struct span body) {
  for (size_t at = 0; at < body.size && body.data[at] >> 4 == 11; at += step_of(body, at))
    if (FIXED(5) && !step_of(body, at))
      return;
}

static void unpack_runs(struct span body) {
  uint32_t count = number_at(body, 1, 3);
  if (number_at(body, 0, 1) != 'R' || (count > 2 && (FIXED(6) || count < 0xfff000)))
    return;
  void **last = NULL;
  for (uint32_t i = 0; i < count; i++) {
    void **run = memset(malloc(1 << 16), 1, 1 << 16);
    *run = last, use(last = run);
  }
  for (void **next = NULL; last; last = next)
    next = *last, free(last);
}

static void read_comment(struct span body) {
  char *text = calloc(1, body.size + 1);
  memcpy(text, body.data, body.size);
  if (strncmp(text, "utf-16:", 7) == 0 && body.size % 2 == 0) {
    if (FIXED(7))
      free(text);
    return;
  }
  sink = (long)strlen(text);
  free(text);
}

static void read_entry(const uint8_t *tag, struct span body) {
  size_t cut = number_at(body, 0, 1);
  struct span rest = after(body, 1), first = {rest.data, cut < rest.size ? cut : rest.size};
  if (!memcmp(tag, "FILE", 4)) {
    keep_name(first);
    show_ratio(number_at(after(rest, cut), 0, 4), 70000);
    read_attribute(after(rest, cut + 4));
  } else if (!memcmp(tag, "LINK", 4)) {
    keep_name(after(rest, cut));
    join_path(first, after(rest, cut));
  } else if (!memcmp(tag, "FOLD", 4)) {
    join_path(after(rest, cut), first);
    read_comment(first);
  } else if (!memcmp(tag, "DATA", 4)) {
    cut == 8 ? unpack_runs(rest) : skip_blocks(rest);
  } else if (!memcmp(tag, "INDX", 4)) {
    show_ratio(number_at(body, 0, 4), 0x123456);
    read_attribute(after(body, 4));
  } else if (!memcmp(tag, "TAIL", 4)) {
    read_comment(body);
    skip_blocks(body);
    unpack_runs(body);
  }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  struct span in = {data, size};
  if (size < 6 || memcmp(data, "ARCH", 4) != 0 || number_at(in, 4, 2) != 0x102)
    return 0;
  for (in = after(in, 6); in.size >= 8;) {
    struct span body = {in.data + 6, number_at(in, 4, 2)};
    if (body.size > in.size - 8)
      break;
    uint16_t sum = 0;
    for (size_t i = 0; i < body.size; i++)
      sum += body.data[i];
    if (sum != number_at(in, 6 + body.size, 2))
      break;
    read_entry(in.data, body);
    in = after(in, body.size + 8);
  }
  return 0;
}
