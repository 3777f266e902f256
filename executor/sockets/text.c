// This file builds and reads the few strings that the emulation needs, such as paths in /proc.
#include "sockets/sockets.h"

const char *text_add(struct text *text, struct bytes more) {
  uint32_t size = min_u32(more.size, sizeof text->data - 1 - text->size);
  bytes_move(text->data + text->size, more.data, size);
  text->data[text->size += size] = 0;
  return text->data;
}

const char *text_add_number(struct text *text, uint64_t number) {
  uint8_t digits[20];
  uint32_t start = sizeof digits;
  do
    digits[--start] = (uint8_t)('0' + number % 10);
  while (number /= 10);
  return text_add(text, (struct bytes){digits + start, sizeof digits - start});
}

const char *text_around_number(struct text *text, const char *start, uint64_t number,
                               const char *end) {
  text->size = 0;
  text_add(text, bytes_of_string(start));
  text_add_number(text, number);
  return text_add(text, bytes_of_string(end));
}

bool text_equal(const char *one, const char *other) {
  while (*one && *one == *other)
    one++, other++;
  return *one == *other;
}

static uint32_t value_of(char digit) {
  if (digit >= '0' && digit <= '9')
    return (uint32_t)(digit - '0');
  return digit >= 'a' && digit <= 'f' ? (uint32_t)(digit - 'a' + 10) : UINT32_MAX;
}

uint64_t text_read_number(const char **at, uint32_t base) {
  uint64_t number = 0;
  while (**at && value_of(**at) >= base)
    ++*at;
  for (; value_of(**at) < base; ++*at)
    number = number * base + value_of(**at);
  return number;
}

bool text_read_file(const char *path, char *out, uint32_t capacity) {
  long file = KERNEL(open, path, O_RDONLY | O_CLOEXEC);
  long size = file < 0 ? file : KERNEL(read, file, out, capacity - 1);
  KERNEL(close, file);
  out[size > 0 ? size : 0] = 0;
  return size >= 0;
}
