// This file finds a compressed part of an input, and rebuilds the input around other content.
//
// It knows the DEFLATE streams of zlib and gzip, which PNG, PDF and many other formats hold.
// New content is written as a stored block, which is valid DEFLATE that is not compressed.
#pragma once

#include "engine/bytes.h"
#include "protocol.h"

enum { LONGEST_CONTENT = UINT16_MAX }; // of one stored block

// A field's kind says how its value follows from the content.
enum field_kind {
  FIELD_CONTENT_ADLER,
  FIELD_CONTENT_CRC,
  FIELD_CONTENT_SIZE,
  FIELD_LENGTH,    // of something that holds the stream
  FIELD_OUTER_CRC, // of the bytes from `crc_start` up to the field
};

// This is an integer of 32 bits near the stream, which changes with the content.
struct dependent_field {
  enum field_kind kind;
  uint32_t at;
  bool big_endian;
};

// This is one stream in an input, with its content.
struct compressed_part {
  struct bytes input;
  uint32_t start, end; // of the stream, without the header and the trailer around it
  uint32_t crc_start;
  uint32_t field_count;
  struct dependent_field fields[16];
  uint32_t capacity; // the longest content with which the input keeps to its limit
  uint32_t content_size;
  uint32_t crc_steps[256]; // what each byte does to a CRC-32
  uint8_t content[LONGEST_CONTENT];
  uint8_t packed[KRAKEN_MAX_INPUT];
};

// This looks for a stream from the offset `from` on, and then from the input's start. It returns
// whether there is one whose content leaves the input no longer than `max_size`.
bool compressed_find(struct compressed_part *part, struct bytes input, uint32_t from,
                     uint32_t max_size);

// This returns the input with this content, which is cut to `capacity`, and with its fields fixed.
struct bytes compressed_pack(struct compressed_part *part, struct bytes content);
