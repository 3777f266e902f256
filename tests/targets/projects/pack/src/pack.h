// A reader of archives. Three of its functions have a planted bug.
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
  uint8_t kind, size;
  uint8_t *bytes;
} pack_member;

typedef struct {
  pack_member *members;
  int count;
} pack_archive;

void pack_init(pack_archive *archive);
// Returns 1 on success.
int pack_load_file(pack_archive *archive, const char *path);
void pack_destroy(pack_archive *archive);

// Returns NULL if there is no such member.
pack_member *pack_get(const pack_archive *archive, int index);
// Returns the number of bytes that were written.
size_t pack_expand(const pack_member *member, uint8_t *output, size_t capacity);
void pack_remove_duplicates(pack_archive *archive);
bool pack_is_signed(const uint8_t *data, size_t size);
