// This file splits and joins inputs with several parts.
#include "engine/parts.h"

static const uint8_t mark[] = {0xf7, 0, 'p', 'a', 'r', 't', 's'}; // the format follows
enum { WORD = sizeof(uint32_t), END_BYTES = WORD + sizeof mark + 1 };

static bool split_packed(struct parts *parts, struct bytes input) {
  const uint8_t *end = input.data + input.size;
  if (input.size < END_BYTES || end[-1] != parts->format ||
      !bytes_equal(end - END_BYTES + WORD, mark, sizeof mark))
    return false;
  uint64_t count = load_integer(end - END_BYTES, WORD, false), offset = 0;
  if (count < 2 || count > KRAKEN_MAX_PARTS || count * WORD > input.size - END_BYTES)
    return false;
  uint64_t sizes_at = input.size - END_BYTES - count * WORD;
  for (parts->count = 0; parts->count < count && offset <= sizes_at; parts->count++) {
    uint64_t size = load_integer(input.data + sizes_at + (size_t)parts->count * WORD, WORD, false);
    parts->items[parts->count] = (struct bytes){input.data + offset, (uint32_t)size};
    offset += size;
  }
  return offset == sizes_at;
}

void parts_split(struct parts *parts, struct bytes input, enum parts_format format) {
  parts->format = format;
  if (split_packed(parts, input))
    return;
  parts->count = 1;
  parts->items[0] = input;
}

uint32_t parts_size(const struct parts *parts) {
  uint32_t size = parts->count > 1 ? parts->count * WORD + END_BYTES : 0;
  for (uint32_t i = 0; i < parts->count; i++)
    size += parts->items[i].size;
  return size;
}

static uint8_t *append(uint8_t *out, struct bytes bytes) {
  bytes_move(out, bytes.data, bytes.size);
  return out + bytes.size;
}

static uint8_t *append_end(uint8_t *out, const struct parts *parts) {
  if (parts->count == 1)
    return out;
  for (uint32_t i = 0; i <= parts->count; i++, out += WORD)
    store_integer(out, i < parts->count ? parts->items[i].size : parts->count, WORD, false);
  out = append(out, (struct bytes){mark, sizeof mark});
  *out = (uint8_t)parts->format;
  return out + 1;
}

struct bytes parts_join(const struct parts *parts, uint8_t *out) {
  uint8_t *end = out;
  for (uint32_t i = 0; i < parts->count; i++)
    end = append(end, parts->items[i]);
  return (struct bytes){out, (uint32_t)(append_end(end, parts) - out)};
}

bool parts_insert(struct parts *parts, uint32_t index, struct bytes part) {
  if (parts->count == KRAKEN_MAX_PARTS)
    return false;
  bytes_move(&parts->items[index + 1], &parts->items[index],
             (parts->count++ - index) * sizeof part);
  parts->items[index] = part;
  return true;
}

void parts_remove(struct parts *parts, uint32_t index) {
  bytes_move(&parts->items[index], &parts->items[index + 1],
             (--parts->count - index) * sizeof *parts->items);
}

struct bytes focus_move(struct focus *focus, uint32_t part, uint32_t start) {
  struct bytes whole = focus->parts.items[part], piece = {whole.data + start, whole.size - start};
  focus->part = part;
  focus->start = start;
  focus->longest = KRAKEN_MAX_INPUT - (parts_size(&focus->parts) - piece.size);
  focus->repair = NULL;
  return piece;
}

struct bytes focus_join(struct focus *focus, struct bytes piece) {
  struct parts *parts = &focus->parts;
  if (parts->count == 1)
    return piece;
  struct bytes *in_focus = &parts->items[focus->part];
  uint8_t *end = focus->joined;
  piece.size = min_u32(piece.size, focus->longest);
  for (const struct bytes *part = parts->items; part < parts->items + parts->count; part++) {
    end = append(end, (struct bytes){part->data, part == in_focus ? focus->start : part->size});
    if (part != in_focus)
      continue;
    append(end, piece);
    if (focus->repair && focus->longest)
      piece.size = focus->repair(focus, end, piece.size);
    end += piece.size;
  }
  uint32_t size = in_focus->size;
  in_focus->size = focus->start + piece.size;
  end = append_end(end, parts);
  in_focus->size = size;
  return (struct bytes){focus->joined, (uint32_t)(end - focus->joined)};
}
