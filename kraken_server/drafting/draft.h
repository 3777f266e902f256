// Helpers for the harnesses that Kraken has drafted. They need nothing of Kraken's.
//
// An input is an ordinary file. It may end in a line break, `ARGS:` and more bytes, which give the
// other arguments of the calls. Strings come from the start of those bytes, and numbers from their
// end. With no bytes left, a string is empty and a number is 0.
#pragma once

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <fcntl.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static struct {
  char bytes[1024];
  size_t start, end, size;
} draft_arguments;

// Sets the arguments aside, and returns the size of the file before them.
static inline size_t split_arguments(const uint8_t *data, size_t size) {
  const uint8_t *mark = (const uint8_t *)memmem(data, size, "\nARGS:", 6);
  size_t count = mark ? size - (size_t)(mark + 6 - data) : 0;
  if (count >= sizeof draft_arguments.bytes)
    count = sizeof draft_arguments.bytes - 1;
  if (mark)
    memcpy(draft_arguments.bytes, mark + 6, count);
  draft_arguments.bytes[count] = 0;
  draft_arguments.start = 0;
  draft_arguments.end = draft_arguments.size = count;
  return mark ? (size_t)(mark - data) : size;
}

// Returns a number from 0 to 255.
static inline int take_byte(void) {
  return draft_arguments.end ? (uint8_t)draft_arguments.bytes[--draft_arguments.end] : 0;
}

// Returns a small number, or now and then one that is far out of range.
static inline int take_index(void) {
  int index = take_byte();
  return index < 255 ? index : 1000000;
}

// Returns any 32-bit number.
static inline int32_t take_number(void) {
  uint32_t number = 0;
  for (int i = 0; i < 4; i++)
    number = number << 8 | (uint32_t)take_byte();
  return (int32_t)number;
}

// Returns a string, which stays valid until the next input.
static inline const char *take_text(void) {
  const char *text = draft_arguments.bytes + draft_arguments.start;
  draft_arguments.start += strlen(text);
  draft_arguments.start += draft_arguments.start < draft_arguments.size;
  return text;
}

// Returns a copy of exactly this size, so that a sanitizer sees any read past its end.
static inline uint8_t *copy_bytes(const uint8_t *data, size_t size) {
  return (uint8_t *)memcpy(malloc(size), data, size);
}

// Returns a copy that ends in a null character.
static inline char *copy_text(const uint8_t *data, size_t size) {
  char *text = (char *)memcpy(malloc(size + 1), data, size);
  text[size] = 0;
  return text;
}

// Puts the bytes in a file that exists only in memory. `path` is empty at the first call.
static inline const char *memory_file(char path[32], const void *data, size_t size) {
  if (!path[0])
    snprintf(path, 32, "/proc/self/fd/%d", memfd_create("draft", 0));
  int file = open(path, O_WRONLY | O_TRUNC);
  if (write(file, data, size) != (ssize_t)size)
    abort();
  close(file);
  return path;
}

// Returns the path of a file that holds the input.
static inline const char *input_path(const uint8_t *data, size_t size) {
  static char path[32];
  return memory_file(path, data, size);
}

// Returns the path of an empty file to write to.
static inline const char *output_path(void) {
  static char path[32];
  return memory_file(path, "", 0);
}

#ifdef __cplusplus
#include <functional>
#include <sstream>
#include <string>
#include <vector>

// Calls a function at the end of its block, even if an exception ends that.
struct Cleanup {
  std::function<void()> function;
  ~Cleanup() { function(); }
};
#endif
