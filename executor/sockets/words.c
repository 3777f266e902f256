// A server's configuration has the paths, names and passwords that a client must send. This file
// adds the words of the text files that the server reads at start-up to the dictionary.
#include "engine/text.h"
#include "sockets/sockets.h"

enum { LARGEST_FILE = 64 << 10, SHORTEST_WORD = 3 };

static bool is_separator(uint8_t byte) {
  static const uint8_t marks[] = "\"'=,;()[]{}<>";
  return byte <= ' ' || bytes_find((struct bytes){marks, sizeof marks}, 0, byte, 0) < sizeof marks;
}

static void add_token(const uint8_t *word, uint32_t size) {
  uint8_t record[1 + LONGEST_WORD] = {(uint8_t)size};
  if (size < SHORTEST_WORD || size > LONGEST_WORD)
    return;
  bytes_move(record + 1, word, size);
  search_add_target_tokens(&emulation.server->engine->search, record, 1 + size);
}

static void add_words(struct bytes text) {
  for (uint32_t start = 0, end = 0; start < text.size; start = end + 1) {
    bool is_comment = text.data[start] == '#';
    for (end = start; end < text.size; end++)
      if (is_comment ? text.data[end] == '\n' : is_separator(text.data[end]))
        break;
    if (!is_comment)
      add_token(text.data + start, end - start);
  }
}

static bool is_systems(const char *path) {
  static const char *const starts[] = {"/proc/", "/sys/", "/dev/", "/usr/share/", "/usr/lib"};
  for (uint32_t i = 0; i < COUNT_OF(starts); i++) {
    uint32_t size = bytes_of_string(starts[i]).size;
    if (bytes_of_string(path).size >= size && bytes_equal(path, starts[i], size))
      return true;
  }
  return false;
}

void words_note_file(const char *path, int descriptor) {
  static uint8_t text[LARGEST_FILE];
  if (!emulation.server || emulation.has_snapshot || descriptor < 0 || is_systems(path) ||
      emulation.server->engine->search.without & KRAKEN_CONFIGURATION)
    return;
  long size = KERNEL(pread64, descriptor, text, sizeof text, 0);
  struct bytes content = {text, size > 0 && size < LARGEST_FILE ? (uint32_t)size : 0};
  if (bytes_find(content, 0, 0, 0) == content.size)
    add_words(content);
}
