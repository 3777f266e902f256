// This file reads a stream one bit at a time. It is called once in a job, so it need not be fast.
#include "engine/inflate.h"

enum { BLOCK_STORED, BLOCK_FIXED, BLOCK_DYNAMIC };
enum { LONGEST_CODE = 15, END_OF_BLOCK = 256, LITERAL_SYMBOLS = 288, DISTANCE_SYMBOLS = 32 };
enum { LAST_LENGTH_SYMBOL = 285, LONGEST_MATCH = 258, REPEAT_LAST = 16, REPEAT_ZERO = 17 };

struct decoder {
  struct bytes in;
  uint32_t bit; // so many have been read
  uint8_t *out;
  uint32_t size, capacity;
  bool has_failed;
};

// A Huffman code's words are in the order of their lengths, and then of their symbols.
struct code {
  uint16_t counts[LONGEST_CODE + 1]; // of the words that have each length
  uint16_t symbols[LITERAL_SYMBOLS]; // in the order of the words
};

static uint32_t read_bits(struct decoder *d, uint32_t count) {
  uint32_t value = 0;
  d->has_failed |= d->bit + count > 8 * d->in.size;
  for (uint32_t i = 0; i < count && !d->has_failed; i++, d->bit++)
    value |= (d->in.data[d->bit / 8] >> d->bit % 8 & 1U) << i;
  return value;
}

static void write_byte(struct decoder *d, uint32_t byte) {
  d->has_failed |= d->size == d->capacity;
  if (!d->has_failed)
    d->out[d->size++] = (uint8_t)byte;
}

static void make_code(struct code *code, const uint8_t *lengths, uint32_t symbol_count) {
  for (uint32_t length = 1, used = 0; length <= LONGEST_CODE; length++) {
    code->counts[length] = 0;
    for (uint32_t symbol = 0; symbol < symbol_count; symbol++)
      if (lengths[symbol] == length)
        code->symbols[used++] = (uint16_t)symbol, code->counts[length]++;
  }
}

static uint32_t read_symbol(struct decoder *d, const struct code *code) {
  // `rank` is the place of the bits so far among the words and prefixes of that length.
  for (uint32_t length = 1, rank = 0, shorter = 0; length <= LONGEST_CODE; length++) {
    rank = 2 * rank + read_bits(d, 1);
    if (rank < code->counts[length])
      return code->symbols[shorter + rank];
    rank -= code->counts[length];
    shorter += code->counts[length];
  }
  d->has_failed = true;
  return 0;
}

// Lengths and distances have `group` symbols for each number of extra bits, and twice that for
// none.
static uint32_t read_amount(struct decoder *d, uint32_t symbol, uint32_t group) {
  if (symbol < 2 * group)
    return symbol;
  uint32_t extra = symbol / group - 1;
  return ((group + symbol % group) << extra) + read_bits(d, extra);
}

// This reads the lengths of a dynamic block's words, which are themselves coded.
static void read_lengths(struct decoder *d, uint8_t *lengths, uint32_t count) {
  static const uint8_t order[] = {16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15};
  uint8_t own_lengths[sizeof order];
  for (uint32_t i = 0, given = 4 + read_bits(d, 4); i < sizeof order; i++)
    own_lengths[order[i]] = (uint8_t)(i < given ? read_bits(d, 3) : 0);
  struct code code;
  make_code(&code, own_lengths, sizeof order);
  for (uint32_t at = 0, length = 0; at < count;) {
    uint32_t symbol = read_symbol(d, &code), times = 1;
    if (symbol < REPEAT_LAST)
      length = symbol;
    else if (symbol == REPEAT_LAST)
      times = 3 + read_bits(d, 2);
    else
      length = 0, times = symbol == REPEAT_ZERO ? 3 + read_bits(d, 3) : 11 + read_bits(d, 7);
    for (; times && at < count; times--)
      lengths[at++] = (uint8_t)length;
  }
}

static void read_codes(struct decoder *d, bool is_fixed, struct code *literals,
                       struct code *distances) {
  uint8_t lengths[LITERAL_SYMBOLS + DISTANCE_SYMBOLS];
  uint32_t literal_count = is_fixed ? LITERAL_SYMBOLS : END_OF_BLOCK + 1 + read_bits(d, 5);
  uint32_t distance_count = is_fixed ? DISTANCE_SYMBOLS : 1 + read_bits(d, 5);
  for (uint32_t i = 0; i < sizeof lengths; i++)
    lengths[i] = i < 144 ? 8 : i < 256 ? 9 : i < 280 ? 7 : i < LITERAL_SYMBOLS ? 8 : 5;
  if (!is_fixed)
    read_lengths(d, lengths, literal_count + distance_count);
  make_code(literals, lengths, literal_count);
  make_code(distances, lengths + literal_count, distance_count);
}

static void read_coded_block(struct decoder *d, bool is_fixed) {
  struct code literals, distances;
  read_codes(d, is_fixed, &literals, &distances);
  for (uint32_t symbol; !d->has_failed && (symbol = read_symbol(d, &literals)) != END_OF_BLOCK;) {
    if (symbol < END_OF_BLOCK) {
      write_byte(d, symbol);
      continue;
    }
    uint32_t length = symbol == LAST_LENGTH_SYMBOL
                          ? LONGEST_MATCH
                          : 3 + read_amount(d, symbol - END_OF_BLOCK - 1, 4);
    uint32_t distance = 1 + read_amount(d, read_symbol(d, &distances), 2);
    d->has_failed |= distance > d->size;
    for (; length && !d->has_failed; length--)
      write_byte(d, d->out[d->size - distance]);
  }
}

static void read_stored_block(struct decoder *d) {
  read_bits(d, -d->bit % 8);
  uint32_t size = read_bits(d, 16), complement = read_bits(d, 16);
  d->has_failed |= (size ^ complement) != UINT16_MAX;
  for (; size && !d->has_failed; size--)
    write_byte(d, read_bits(d, 8));
}

struct inflated inflate_stream(struct bytes in, uint8_t *out, uint32_t capacity) {
  struct decoder d = {.in = in, .capacity = capacity};
  d.out = out;
  for (bool is_last = false; !is_last && !d.has_failed;) {
    is_last = read_bits(&d, 1);
    uint32_t kind = read_bits(&d, 2);
    if (kind == BLOCK_STORED)
      read_stored_block(&d);
    else if (kind <= BLOCK_DYNAMIC)
      read_coded_block(&d, kind == BLOCK_FIXED);
    else
      d.has_failed = true;
  }
  return d.has_failed ? (struct inflated){0} : (struct inflated){(d.bit + 7) / 8, d.size};
}
