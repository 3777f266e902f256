// This splits any input into parts, and edits a list of options. It aborts if an edit makes up a
// name, or makes a value that could be taken for an option.
#include "engine/mutate_options.h"

#include <stdlib.h>
#include <string.h>

#define ROW(first, count, subcommand, text)                                                        \
  { first, count, subcommand, sizeof(text) - 1, text }
static const struct kraken_option table[] = {
    ROW(0, 1, 9, "go"),      ROW(1, 1, 9, "stop"),    ROW(2, 1, 9, "-a"),
    ROW(3, 2, 0, "-b\0one"), ROW(3, 2, 0, "-b\0two"), ROW(5, 1, 9, "--c=\1x"),
    ROW(6, 1, 1, "-f\0\2"),
};

static struct tokens tokens, long_tokens;
static struct option_mutation list;
static struct focus focus;
static uint8_t packed[KRAKEN_MAX_INPUT];

static void require(bool condition) {
  if (!condition)
    abort();
}

static void check_option(struct bytes option, uint32_t index) {
  struct bytes name = option_name(option), value = option_value(option);
  bool is_known = false;
  for (uint32_t i = 0; i < COUNT_OF(table); i++) {
    struct bytes known = option_name((struct bytes){table[i].part, table[i].size});
    is_known |= known.size == name.size && !memcmp(known.data, name.data, name.size);
  }
  require(is_known && (!option_is_subcommand(option) || index == PART_FIRST_OPTION));
  for (uint32_t i = 0; option_has_text(option) && i < value.size; i++)
    require(value.data[i] >= ' ' && value.data[i] <= '~');
  if (name.size < option.size && option.data[name.size] == OPTION_SEPARATE)
    require(value.size && (value.data[0] != '-' || (value.size > 1 && value.data[1] <= '9')));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static const struct option_record records[COUNT_OF(table)];
  struct bytes input = {data, (uint32_t)size};
  parts_split(&focus.parts, input, PARTS_OPTIONS);
  require(parts_size(&focus.parts) == size);

  static const uint8_t words[] = "\2-a\3@@x\2\n\xff\1-";
  if (!tokens.count)
    tokens_add_records(&tokens, &long_tokens, words, sizeof words - 1);
  struct rng rng = {bytes_hash(data, size)};
  struct mutation m = {.data = packed, .rng = &rng, .tokens = &tokens};
  list = (struct option_mutation){.parts = {PARTS_OPTIONS, 2, {input, input}},
                                  .m = &m,
                                  .table = table,
                                  .table_count = COUNT_OF(table),
                                  .records = records};
  for (int round = 0; round < 4; round++) {
    // An edit may point into the list's own buffers, so the next round starts from a copy.
    static uint8_t copies[4][KRAKEN_MAX_INPUT];
    mutate_options(&list);
    uint32_t count = list.parts.count;
    parts_split(&list.parts, parts_join(&list.parts, copies[round]), PARTS_OPTIONS);
    require(list.parts.count == count);
    for (uint32_t i = PART_FIRST_OPTION; i < count; i++)
      check_option(list.parts.items[i], i);
  }
  focus.parts = list.parts;
  focus_move(&focus, PART_SECOND_FILE, 0);
  parts_split(&list.parts, focus_join(&focus, (struct bytes){data, input.size / 2}), PARTS_OPTIONS);
  require(list.parts.items[PART_SECOND_FILE].size == input.size / 2);
  return 0;
}
