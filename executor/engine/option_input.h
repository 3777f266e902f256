// This is the format of an input with command-line options. kraken_server/ipc/option_input.py
// mirrors it. An option's part is its name, and may go on with a separator and a value.
#pragma once

#include "engine/parts.h"

enum { PART_FILE, PART_SECOND_FILE, PART_FIRST_OPTION };

enum {
  OPTION_SEPARATE,    // this separator makes the value the next argument
  OPTION_JOINED,      // this one puts it right after the name
  OPTION_SECOND_FILE, // this value stands for the path of the second file
  OPTION_OUTPUT_FILE, // this one stands for a path that the target may write to
};

// This returns an option's name, which is the whole part if the option has no value.
static inline struct bytes option_name(struct bytes part) {
  uint32_t size = 0;
  while (size < part.size && part.data[size] > OPTION_JOINED)
    size++;
  return (struct bytes){part.data, size};
}

// This returns an option's value, which is empty if it has none.
static inline struct bytes option_value(struct bytes part) {
  uint32_t start = min_u32(option_name(part).size + 1, part.size);
  return (struct bytes){part.data + start, part.size - start};
}

// This returns whether an option's value is OPTION_SECOND_FILE or OPTION_OUTPUT_FILE, as asked.
static inline bool option_names_file(struct bytes part, uint8_t which) {
  struct bytes value = option_value(part);
  return value.size == 1 && value.data[0] == which;
}

// This returns whether an option has a value that may be mutated.
static inline bool option_has_text(struct bytes part) {
  struct bytes value = option_value(part);
  return value.size && value.data[0] > OPTION_OUTPUT_FILE;
}

// This returns whether a part is a subcommand, which must come before the options.
static inline bool option_is_subcommand(struct bytes part) {
  return part.size && part.data[0] != '-';
}

// This returns whether any of an input's options names the second file.
static inline bool options_use_second_file(const struct parts *parts) {
  for (uint32_t i = PART_FIRST_OPTION; i < parts->count; i++)
    if (option_names_file(parts->items[i], OPTION_SECOND_FILE))
      return true;
  return false;
}
