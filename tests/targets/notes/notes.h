// A small library with one blocker of each kind, and a part that its harness never calls.
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { NOTES_STRICT = 0x10, NOTES_COMMENTS = 0x40 };
enum note_type { NOTE_TEXT = 't', NOTE_NUMBER = 'n', NOTE_LIST = 'l', NOTE_SET = 's' };

struct notes {
  int flags;
  int is_verbose;
  char *copy;
};

int notes_parse(const uint8_t *data, size_t size, int flags);
int notes_format(const char *text);
int notes_format_twice(const char *text);
void notes_set_verbose(struct notes *notes);
