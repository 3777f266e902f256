// This file adds, drops, swaps and splices an input's options.
#include "engine/mutate_options.h"

#include "engine/text.h"

enum {
  MOST_OPTIONS = 24,
  TOLERATED_TIMEOUTS = 8, // an option is dropped if more than one in so many of its runs time out
  SECOND_CHANCE = 64,     // and is then tried once in so many picks, as another may be to blame
};

static uint32_t option_count(const struct parts *parts) {
  return parts->count > PART_FIRST_OPTION ? parts->count - PART_FIRST_OPTION : 0;
}

static uint32_t pick_option(struct rng *rng, const struct parts *parts) {
  return PART_FIRST_OPTION + rng_below(rng, option_count(parts));
}

static bool has_subcommand(const struct parts *parts) {
  return option_count(parts) && option_is_subcommand(parts->items[PART_FIRST_OPTION]);
}

static struct bytes part_of(const struct kraken_option *row) {
  return (struct bytes){row->part, min_u32(row->size, sizeof row->part)};
}

static bool are_equal(struct bytes a, struct bytes b) {
  return a.size == b.size && bytes_equal(a.data, b.data, a.size);
}

// Another subcommand has other options, so those of the old one go with it.
static void set_subcommand(struct parts *parts, struct bytes name) {
  if (has_subcommand(parts) && are_equal(parts->items[PART_FIRST_OPTION], name))
    return;
  if (has_subcommand(parts))
    parts->count = PART_FIRST_OPTION;
  parts_insert(parts, PART_FIRST_OPTION, name);
}

// Giving an option again mostly overrides it, so it usually takes the place of the earlier one.
static void add(struct parts *parts, struct rng *rng, struct bytes option) {
  if (option_is_subcommand(option)) {
    set_subcommand(parts, option);
    return;
  }
  for (uint32_t i = PART_FIRST_OPTION; i < parts->count; i++)
    if (are_equal(option_name(parts->items[i]), option_name(option)) && !rng_one_in(rng, 3)) {
      parts->items[i] = option;
      return;
    }
  uint32_t first = PART_FIRST_OPTION + has_subcommand(parts);
  if (option_count(parts) < MOST_OPTIONS)
    parts_insert(parts, first + rng_below(rng, parts->count - first + 1), option);
}

struct bytes option_number(struct rng *rng, uint8_t *out) {
  // Most numbers are small, since a huge one seldom does more than waste time or memory.
  uint32_t number = rng_below(rng, 4U << rng_below(rng, rng_one_in(rng, 4) ? 14 : 6));
  if (rng_one_in(rng, 4))
    number = 1U << rng_below(rng, 11);
  uint8_t *end = out + 16, *start = end;
  do
    *--start = (uint8_t)('0' + number % 10);
  while (number /= 10);
  if (rng_one_in(rng, 16))
    *--start = '-';
  return (struct bytes){start, (uint32_t)(end - start)};
}

uint32_t option_repair_value(uint8_t *value, uint32_t size, bool is_separate) {
  for (uint32_t i = 0; i < size; i++) {
    value[i] &= INT8_MAX;
    if (value[i] < ' ' || value[i] == INT8_MAX || (i && value[i] == '@' && value[i - 1] == '@'))
      value[i] = (uint8_t)('0' + value[i] % 10);
  }
  // Many programs read more options from the file that an argument such as `@file` names.
  bool is_negative_number = size > 1 && is_digit(value[1]);
  if (size && is_separate && (value[0] == '@' || (value[0] == '-' && !is_negative_number)))
    value[0] = '+';
  // An option with an empty value would take one of the user's arguments.
  if (!size)
    value[size++] = '0';
  return size;
}

// This returns the option with a number or a token as its value, or with that added to its value.
static struct bytes with_new_value(struct option_mutation *list, struct bytes option) {
  static const uint8_t joiners[] = ":,=/x+ .";
  struct rng *rng = list->m->rng;
  uint8_t digits[16], *made = list->made[list->made_count % MOST_OPTION_EDITS];
  struct bytes more = rng_one_in(rng, 2) ? pick_token(list->m) : option_number(rng, digits);
  uint32_t start = option_name(option).size + 1, size = rng_one_in(rng, 3) ? option.size : start;
  if (size + 1 + more.size > min_u32(sizeof *list->made, start + LONGEST_OPTION_VALUE))
    return option;
  list->made_count++;
  bytes_move(made, option.data, size);
  if (size > start)
    made[size++] = joiners[rng_below(rng, sizeof joiners - 1)];
  bytes_move(made + size, more.data, more.size);
  size = option_repair_value(made + start, size + more.size - start,
                             made[start - 1] == OPTION_SEPARATE);
  return (struct bytes){made, start + size};
}

static bool times_out(const struct option_record *record, struct rng *rng) {
  return record->timeouts > 1 && record->timeouts * TOLERATED_TIMEOUTS > record->uses &&
         !rng_one_in(rng, SECOND_CHANCE);
}

// An option with many values is likelier than a flag, but not in proportion to their number.
static bool add_from_table(struct option_mutation *list) {
  struct rng *rng = list->m->rng;
  const struct kraken_option *row = &list->table[rng_below(rng, list->table_count)];
  uint32_t first = row->first_row % list->table_count;
  if (rng_below(rng, row->row_count) > 2 || times_out(&list->records[first], rng))
    return false;
  list->added[list->added_count++] = first;
  if (row->subcommand < list->table_count)
    set_subcommand(&list->parts, part_of(&list->table[row->subcommand]));
  struct bytes option = part_of(row);
  add(&list->parts, rng,
      option_has_text(option) && rng_one_in(rng, 2) ? with_new_value(list, option) : option);
  return true;
}

static bool change_value(struct option_mutation *list) {
  struct bytes *option = &list->parts.items[pick_option(list->m->rng, &list->parts)];
  if (!option_count(&list->parts) || !option_has_text(*option))
    return false;
  *option = with_new_value(list, *option);
  return true;
}

static bool drop(struct option_mutation *list) {
  if (!option_count(&list->parts))
    return false;
  parts_remove(&list->parts, pick_option(list->m->rng, &list->parts));
  return true;
}

static bool swap(struct option_mutation *list) {
  struct bytes *one = &list->parts.items[pick_option(list->m->rng, &list->parts)];
  struct bytes *other = &list->parts.items[pick_option(list->m->rng, &list->parts)], was = *one;
  if (one == other || option_is_subcommand(*one) || option_is_subcommand(*other))
    return false;
  *one = *other;
  *other = was;
  return true;
}

// This takes one option or all of them from another entry, where they have proved useful.
static bool splice_options(struct option_mutation *list) {
  struct rng *rng = list->m->rng;
  struct parts other;
  parts_split(&other, pick_corpus_input(list->m), PARTS_OPTIONS);
  uint32_t only = rng_one_in(rng, 2) ? pick_option(rng, &other) : 0;
  for (uint32_t i = PART_FIRST_OPTION; i < other.count; i++) {
    if (only && i != only && !option_is_subcommand(other.items[i]))
      continue;
    add(&list->parts, rng, other.items[i]);
    if (option_names_file(other.items[i], OPTION_SECOND_FILE))
      list->parts.items[PART_SECOND_FILE] = other.items[PART_SECOND_FILE];
  }
  return option_count(&other);
}

// This gives the list to another entry's file, or makes that file the second one.
static bool splice_file(struct option_mutation *list) {
  bool is_second = options_use_second_file(&list->parts) && rng_one_in(list->m->rng, 2);
  struct parts other;
  parts_split(&other, pick_corpus_input(list->m), PARTS_OPTIONS);
  if (option_count(&list->parts))
    list->parts.items[is_second ? PART_SECOND_FILE : PART_FILE] = other.items[PART_FILE];
  return option_count(&list->parts);
}

void mutate_options(struct option_mutation *list) {
  // A mutator that is listed more often is picked more often.
  static bool (*const mutators[])(struct option_mutation * list) = {
      add_from_table, add_from_table, add_from_table, add_from_table, add_from_table,
      add_from_table, splice_options, splice_options, splice_file,    splice_file,
      change_value,   change_value,   drop,           swap,
  };
  struct rng *rng = list->m->rng;
  uint32_t edits = 1 + rng_below(rng, rng_one_in(rng, 4) ? MOST_OPTION_EDITS : 2);
  list->added_count = list->made_count = 0;
  for (uint32_t tries = 0; edits && tries < 16 * MOST_OPTION_EDITS; tries++)
    edits -= mutators[rng_below(rng, COUNT_OF(mutators))](list);
}
