// An input may have several parts, packed into one string of bytes. kraken_server/ipc/parts.py
// mirrors this, and describes the format.
#pragma once

#include "engine/bytes.h"
#include "protocol.h"

// The format says what an input's parts are. It is the last byte of a packed input.
enum parts_format { PARTS_OPTIONS = 1, PARTS_MESSAGES };

// These are an input's parts.
struct parts {
  enum parts_format format;
  uint32_t count;
  struct bytes items[KRAKEN_MAX_PARTS];
};

// A focus lets a stage work on a piece of one part, as if that piece were the whole input.
struct focus {
  struct parts parts;
  uint32_t part;    // the part that the piece is in
  uint32_t start;   // how many bytes of that part come before the piece
  uint32_t longest; // a piece is cut to this length
  // If this is set, it makes the piece valid after each change, and returns its new length. There
  // is room for at least one byte.
  uint32_t (*repair)(const struct focus *focus, uint8_t *piece, uint32_t size);
  uint8_t joined[KRAKEN_MAX_INPUT];
};

// This finds the parts of any input. A plain file, or one in another format, has one.
void parts_split(struct parts *parts, struct bytes input, enum parts_format format);

// This returns the length of the packed input, which may be more than an input can have.
uint32_t parts_size(const struct parts *parts);

// This packs parts into `out`, which must have room for them, and returns the input.
struct bytes parts_join(const struct parts *parts, uint8_t *out);

// This inserts a part at an index, and returns false if there is no room for another.
bool parts_insert(struct parts *parts, uint32_t index, struct bytes part);

// This removes the part at an index.
void parts_remove(struct parts *parts, uint32_t index);

// This moves a focus to the end of one of its parts, from byte `start` on, and returns that piece.
struct bytes focus_move(struct focus *focus, uint32_t part, uint32_t start);

// This returns the whole input, with `piece` in place of the piece that is in focus.
struct bytes focus_join(struct focus *focus, struct bytes piece);
