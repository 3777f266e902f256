// This file knows what most text formats have in common: words, numbers, and symbols between them.
#pragma once

#include "engine/bytes.h"

enum { CASE_BIT = 'a' - 'A', LONGEST_NUMBER = 24, LONGEST_WORD = 64 };

// These classify and convert ASCII characters, whatever the locale.
static inline bool is_digit(uint8_t c) { return (uint8_t)(c - '0') < 10; }
static inline bool is_letter(uint8_t c) { return (uint8_t)((c | CASE_BIT) - 'a') < 26; }
static inline bool is_word(uint8_t c) { return is_letter(c) || is_digit(c) || c == '_'; }
static inline uint8_t lower_case(uint8_t c) { return is_letter(c) ? c | CASE_BIT : c; }

// This returns where the lexeme at `at` starts. A lexeme is a word or any other one byte. `at` may
// be the text's size.
static inline uint32_t lexeme_start(struct bytes text, uint32_t at) {
  uint32_t limit = at > LONGEST_WORD ? at - LONGEST_WORD : 0;
  if (at < text.size && is_word(text.data[at]))
    while (at > limit && is_word(text.data[at - 1]))
      at--;
  return at;
}

// This returns where the lexeme at `at` ends.
static inline uint32_t lexeme_end(struct bytes text, uint32_t at) {
  uint32_t limit = min_u32(text.size, at + LONGEST_WORD);
  if (at < limit && is_word(text.data[at++]))
    while (at < limit && is_word(text.data[at]))
      at++;
  return at;
}

// This writes a number in base 10 or 16, and returns its length, which is from `least` to
// LONGEST_NUMBER. `ten` is the digit that follows 9.
static inline uint32_t write_digits(uint8_t *out, uint64_t value, uint32_t base, uint8_t ten,
                                    uint32_t least) {
  uint8_t reversed[LONGEST_NUMBER];
  uint32_t size = 0;
  for (; value || size < least; value = base == 10 ? value / 10 : value / 16) {
    uint32_t digit = (uint32_t)(base == 10 ? value % 10 : value % 16);
    reversed[size++] = (uint8_t)(digit < 10 ? '0' + digit : ten + digit - 10);
  }
  for (uint32_t i = 0; i < size; i++)
    out[i] = reversed[size - 1 - i];
  return size;
}

// This writes a signed decimal number, and returns its length.
static inline uint32_t write_signed(uint8_t *out, int64_t value) {
  out[0] = '-';
  uint64_t magnitude = value < 0 ? -(uint64_t)value : (uint64_t)value;
  return (value < 0) + write_digits(out + (value < 0), magnitude, 10, 'a', 1);
}
