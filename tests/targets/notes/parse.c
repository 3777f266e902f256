#include "notes.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

volatile int notes_sink;

static void add_up(void) {
  notes_sink += 1;
  notes_sink += 2;
}
static void multiply(void) {
  notes_sink *= 3;
  notes_sink *= 5;
}
static void negate(void) { notes_sink = -notes_sink; }

static const struct builtin {
  const char *name;
  void (*call)(void);
} builtins[] = {{"negate", negate}, {"add_up", add_up}, {"multiply", multiply}};

static uint32_t sum_of(const uint8_t *data, size_t size) {
  uint32_t sum = 7;
  for (size_t i = 0; i < size; i++)
    sum = sum * 16777619 ^ data[i];
  return sum;
}

static int keep_copy(struct notes *notes, size_t size) {
  notes->copy = malloc(size);
  if (!notes->copy) { // the allocation
    notes_sink = 1;
    notes_sink = 2;
    notes_sink = 3;
    notes_sink = 4;
    notes_sink = 5;
    notes_sink = 6;
    return -1;
  }
  notes_sink = (int)(uintptr_t)notes->copy;
  return 0;
}

static void read_note(const struct notes *notes, const uint8_t *data, size_t size) {
  switch (data[0]) { // the switch
  case NOTE_TEXT:
    notes_sink += 10;
    break;
  case NOTE_NUMBER:
    notes_sink *= 11; // the number
    break;
  case NOTE_LIST:
  case NOTE_SET:
    notes_sink ^= 12;
    break;
  default:
    notes_sink = 0;
  }
  if (size > 1 && // the condition starts
      (notes->flags & NOTES_COMMENTS)) {
    notes_sink += 20; // the comment
    notes_sink += 21;
  }
  if (notes->is_verbose) { // the setting
    notes_sink += 30;
    notes_sink += 31;
  }
}

int notes_parse(const uint8_t *data, size_t size, int flags) {
  struct notes notes = {0};
  notes.flags = flags;
  if (size < 16)
    return 0;
  assert(data[1] != '!' || data[2] != '!');
  if (keep_copy(&notes, size))
    return -1;
  read_note(&notes, data, size);
  if (flags & NOTES_STRICT) // the flag
    notes_sink += 40;
  if (!memcmp(data + 4, "SECTION", 7)) { // the keyword
    notes_sink += 50;
    if (data[11] == 200) // the inner test
      notes_sink += 51;  // the goal
  }
  uint32_t stored;
  memcpy(&stored, data + 12, sizeof stored);
  if (sum_of(data, 12) == stored) // the sum
    notes_sink += 60;
  if (data[3] == 0xee) {
    notes_sink += 70;
    *(volatile int *)(uintptr_t)notes.is_verbose = 1; // the planted crash
    notes_sink += 71;
  }
  builtins[data[2] % 3].call();
  free(notes.copy);
  return 0;
}

void notes_set_verbose(struct notes *notes) { notes->is_verbose = 1; }
