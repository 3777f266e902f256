#include "pack.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void pack_init(pack_archive *archive) {
  archive->members = calloc(16, sizeof(pack_member));
  archive->count = 0;
}

int pack_load_file(pack_archive *archive, const char *path) {
  FILE *file = fopen(path, "rb");
  if (!file)
    return 0;
  char magic[4];
  int is_archive = fread(magic, 1, 4, file) == 4 && !memcmp(magic, "PACK", 4);
  for (uint8_t head[2]; is_archive && archive->count < 16 && fread(head, 1, 2, file) == 2;) {
    pack_member *member = &archive->members[archive->count++];
    member->kind = head[0];
    member->bytes = malloc(head[1]);
    member->size = (uint8_t)fread(member->bytes, 1, head[1], file);
  }
  fclose(file);
  return is_archive;
}

void pack_destroy(pack_archive *archive) {
  for (int i = 0; i < archive->count; i++)
    free(archive->members[i].bytes);
  free(archive->members);
}

pack_member *pack_get(const pack_archive *archive, int index) {
  return index >= 0 && index < archive->count ? &archive->members[index] : NULL;
}

size_t pack_expand(const pack_member *member, uint8_t *output, size_t capacity) {
  if (member->kind != 'R') {
    size_t size = member->size < capacity ? member->size : capacity;
    memcpy(output, member->bytes, size);
    return size;
  }
  size_t at = 0;
  for (int i = 0; i + 1 < member->size; i += 2)
    for (int n = 0; n < member->bytes[i] && at <= capacity; n++) // Planted: it should be <.
      output[at++] = member->bytes[i + 1];
  return at;
}

void pack_remove_duplicates(pack_archive *archive) {
  for (int i = 1; i < archive->count; i++) {
    pack_member *before = &archive->members[i - 1], *own = &archive->members[i];
    if (own->kind != 'D' || before->kind != 'D' || own->size != before->size)
      continue;
    if (memcmp(own->bytes, before->bytes, own->size) != 0)
      continue;
    free(own->bytes);
    if (own->size && own->bytes[0] == '!') // Planted: those bytes have been freed.
      before->kind = '!';
    *own = (pack_member){0};
  }
}

bool pack_is_signed(const uint8_t *data, size_t size) {
  if (size < 6 || memcmp(data, "SIGN", 4) != 0)
    return false;
  uint8_t sum = 0;
  for (size_t i = 0; i < data[4]; i++) // Planted: the length is not checked.
    sum ^= data[5 + i];
  return sum == data[size - 1];
}
