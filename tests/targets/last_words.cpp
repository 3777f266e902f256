// Ways in which a runtime library aborts a program. The input's first byte picks one.
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <stdexcept>
#include <string>

#define NOINLINE __attribute__((noinline))

static volatile size_t length = 32;

NOINLINE void parse_header() {
  if (length)
    throw std::invalid_argument("the header is too short");
}

NOINLINE void flush_rows() {
  if (length)
    throw std::runtime_error("rows are left");
}

NOINLINE void flush_index() { length = std::string("index").substr(length).size(); }

NOINLINE void finish(void (*flush)()) noexcept { flush(); }

NOINLINE void recover_and_give_up() {
  try {
    parse_header();
  } catch (const std::exception &) {
    length = 32;
  }
  std::terminate();
}

NOINLINE void copy_title() {
  static const char source[64] = "a title";
  char title[8];
  memcpy(title, source, length);
  puts(title);
}

NOINLINE void pad_line() {
  char line[8];
  volatile char *volatile end = line;
  for (size_t i = 0; i < length; i++)
    end[i] = ' ';
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  switch (size > 3 && !memcmp(data + 1, "#!!", 3) ? data[0] : 0) {
  case 'h':
    return parse_header(), 0;
  case 'r':
    return finish(flush_rows), 0;
  case 'i':
    return finish(flush_index), 0;
  case 'g':
    return recover_and_give_up(), 0;
  case 't':
    return copy_title(), 0;
  case 'p':
    return pad_line(), 0;
  default:
    return 0;
  }
}
