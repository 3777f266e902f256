// This file recognises streams by their headers, and the fields around them by their values.
#include "engine/compressed.h"

#include "engine/inflate.h"

enum {
  FIELD_BYTES = 4,
  STORED_HEADER_BYTES = 5,
  REACH_BEFORE = 128, // fields are looked for so many bytes before the stream, and after it
  REACH_AFTER = 16,
  MOST_FALSE_HEADERS = 64, // random bytes have about one in 2,000
  GZIP_HEADER_BYTES = 10,
  GZIP_HAS_NAME = 8,
  METHOD_DEFLATE = 8,
};

static uint32_t adler_of(struct bytes data) {
  uint64_t sum = 1, sum_of_sums = 0;
  for (uint32_t i = 0; i < data.size; i++)
    sum_of_sums += sum += data.data[i];
  return (uint32_t)(sum_of_sums % 65521 << 16 | sum % 65521);
}

static uint32_t crc_of(const struct compressed_part *part, struct bytes data) {
  uint32_t crc = UINT32_MAX;
  for (uint32_t i = 0; i < data.size; i++)
    crc = crc >> 8 ^ part->crc_steps[(uint8_t)crc ^ data.data[i]];
  return ~crc;
}

static void fill_crc_steps(struct compressed_part *part) {
  for (uint32_t byte = 0; byte < COUNT_OF(part->crc_steps); byte++) {
    uint32_t crc = byte;
    for (int bit = 0; bit < 8; bit++)
      crc = crc >> 1 ^ (crc & 1 ? 0xedb88320U : 0);
    part->crc_steps[byte] = crc;
  }
}

// If a header starts at `at`, this returns where its stream starts. Otherwise it returns 0.
static uint32_t stream_after_header(struct bytes input, uint32_t at) {
  const uint8_t *header = input.data + at;
  uint32_t left = input.size - at;
  if (left > 2 && (header[0] & 0x8f) == METHOD_DEFLATE && !(header[1] & 0x20) &&
      load_integer(header, 2, true) % 31 == 0)
    return at + 2;
  if (left > GZIP_HEADER_BYTES && header[0] == 0x1f && bytes_equal(header, "\x1f\x8b\x08", 3)) {
    at += GZIP_HEADER_BYTES;
    return header[3] & GZIP_HAS_NAME ? bytes_find(input, at, 0, 0) + 1 : at;
  }
  return 0;
}

static void add_field(struct compressed_part *part, struct dependent_field field) {
  if (part->field_count < COUNT_OF(part->fields))
    part->fields[part->field_count++] = field;
}

// A length reaches from somewhere after itself to the stream's end, or to the end of its trailer.
static bool is_length(const struct compressed_part *part, uint32_t at, uint64_t value) {
  return at < part->start && value >= part->end - part->start &&
         at + value <= part->end + REACH_AFTER;
}

static void find_fields(struct compressed_part *part) {
  struct bytes content = {part->content, part->content_size}, input = part->input;
  const uint32_t values[] = {adler_of(content), crc_of(part, content), content.size};
  uint32_t end = min_u32(input.size, part->end + REACH_AFTER);
  for (uint32_t at = part->start - min_u32(part->start, REACH_BEFORE); at + FIELD_BYTES <= end;
       at++)
    for (int big_endian = 1; big_endian >= 0; big_endian--) {
      uint64_t value = load_integer(input.data + at, FIELD_BYTES, big_endian);
      enum field_kind kind = 0;
      while (kind < COUNT_OF(values) && value != values[kind])
        kind++;
      if ((at + FIELD_BYTES <= part->start || at >= part->end) &&
          (kind != FIELD_LENGTH || is_length(part, at, value))) {
        add_field(part, (struct dependent_field){kind, at, big_endian});
        at += FIELD_BYTES - 1; // Its bytes would otherwise be read again, in the other order.
        break;
      }
    }
}

// A PNG chunk ends with a CRC of its type and its data, straight after zlib's Adler-32. This tries
// each place for the start that a length field could be followed by.
static void find_outer_crc(struct compressed_part *part) {
  uint32_t at = part->end + FIELD_BYTES;
  for (uint32_t i = 0; i < part->field_count && at + FIELD_BYTES <= part->input.size; i++) {
    if (part->fields[i].kind != FIELD_LENGTH)
      continue;
    part->crc_start = part->fields[i].at + FIELD_BYTES;
    struct bytes summed = {part->input.data + part->crc_start, at - part->crc_start};
    if (load_integer(part->input.data + at, FIELD_BYTES, true) == crc_of(part, summed)) {
      add_field(part, (struct dependent_field){FIELD_OUTER_CRC, at, true});
      return;
    }
  }
}

static bool unpack(struct compressed_part *part, uint32_t start, uint32_t max_size) {
  struct bytes rest = {part->input.data + start, part->input.size - start};
  struct inflated inflated = inflate_stream(rest, part->content, LONGEST_CONTENT);
  uint32_t others = part->input.size - inflated.stream_size + STORED_HEADER_BYTES;
  if (!inflated.content_size || others + inflated.content_size > max_size)
    return false;
  part->start = start;
  part->end = start + inflated.stream_size;
  part->content_size = inflated.content_size;
  part->capacity = min_u32(LONGEST_CONTENT, max_size - others);
  part->field_count = 0;
  if (!part->crc_steps[1])
    fill_crc_steps(part);
  find_fields(part);
  find_outer_crc(part);
  // Other bytes can pass for a stream by chance, but no field then agrees with them.
  return part->field_count;
}

bool compressed_find(struct compressed_part *part, struct bytes input, uint32_t from,
                     uint32_t max_size) {
  part->input = input;
  for (uint32_t i = 0, misses = 0; i < input.size && misses < MOST_FALSE_HEADERS; i++) {
    uint32_t start =
        stream_after_header(input, from + i - (from + i < input.size ? 0 : input.size));
    if (!start || start >= input.size)
      continue;
    if (unpack(part, start, max_size))
      return true;
    misses++;
  }
  return false;
}

struct bytes compressed_pack(struct compressed_part *part, struct bytes content) {
  struct bytes input = part->input;
  content.size = min_u32(content.size, part->capacity);
  uint8_t *packed = part->packed, *block = packed + part->start;
  uint32_t growth = part->start + STORED_HEADER_BYTES + content.size - part->end; // It may wrap.
  bytes_move(packed, input.data, part->start);
  block[0] = 1; // This is the last block, and a stored one.
  store_integer(block + 1, content.size | ~content.size << 16, FIELD_BYTES, false);
  bytes_move(block + STORED_HEADER_BYTES, content.data, content.size);
  bytes_move(packed + (part->end + growth), input.data + part->end, input.size - part->end);
  for (uint32_t i = 0; i < part->field_count; i++) {
    struct dependent_field field = part->fields[i];
    uint32_t at = field.at < part->start ? field.at : field.at + growth, value = content.size;
    if (field.kind == FIELD_CONTENT_ADLER)
      value = adler_of(content);
    else if (field.kind == FIELD_CONTENT_CRC)
      value = crc_of(part, content);
    else if (field.kind == FIELD_LENGTH)
      value = (uint32_t)load_integer(packed + at, FIELD_BYTES, field.big_endian) + growth;
    else if (field.kind == FIELD_OUTER_CRC)
      value = crc_of(part, (struct bytes){packed + part->crc_start, at - part->crc_start});
    store_integer(packed + at, value, FIELD_BYTES, field.big_endian);
  }
  return (struct bytes){packed, input.size + growth};
}
