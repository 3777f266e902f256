// This file decodes DEFLATE streams (RFC 1951). The engine cannot use zlib for that, since zlib
// calls libc, and since the target may have an instrumented copy of it.
#pragma once

#include "engine/bytes.h"

// This says how much a stream held. Both sizes are 0 if it is not valid, or if there was no room.
struct inflated {
  uint32_t stream_size, content_size;
};

// This decodes the stream at the start of `in`, and writes at most `capacity` bytes to `out`.
struct inflated inflate_stream(struct bytes in, uint8_t *out, uint32_t capacity);
