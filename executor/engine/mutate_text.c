// These mutators keep words, lines and brackets whole.
#include "engine/mutate.h"
#include "engine/text.h"

// A span is the part of a text from `start` up to, but not including, `end`.
struct span {
  uint32_t start, end;
};

static struct bytes cut(struct bytes text, struct span span) {
  return (struct bytes){text.data + span.start, span.end - span.start};
}

static bool replace(struct mutation *m, struct span span, struct bytes with) {
  return replace_span(m, span.start, span.end - span.start, with);
}

static uint32_t pick_boundary(struct mutation *m, struct bytes text) {
  return lexeme_start(text, rng_below(m->rng, text.size + 1));
}

// This returns an empty span if there is no word nearby.
static struct span pick_word(struct mutation *m, struct bytes text) {
  uint32_t at = rng_below(m->rng, text.size), limit = min_u32(text.size, at + LONGEST_WORD);
  while (at < limit && !is_word(text.data[at]))
    at++;
  if (at == limit)
    return (struct span){at, at};
  return (struct span){lexeme_start(text, at), lexeme_end(text, at)};
}

static struct span pick_lexemes(struct mutation *m, struct bytes text) {
  uint32_t start = lexeme_start(text, rng_below(m->rng, text.size)), end = start;
  for (uint32_t left = 1 + rng_below(m->rng, 2U << rng_below(m->rng, 5)); left; left--)
    end = lexeme_end(text, end);
  return (struct span){start, end};
}

// This puts a space where the text would otherwise run into a neighbouring word.
static bool replace_apart(struct mutation *m, struct span span, struct bytes with) {
  if (!with.size)
    return false;
  bool before = span.start && is_word(m->data[span.start - 1]) && is_word(with.data[0]);
  bool after =
      span.end < m->size && is_word(m->data[span.end]) && is_word(with.data[with.size - 1]);
  if (!resize_span(m, span.start, span.end - span.start, before + with.size + after))
    return false;
  m->data[span.start] = m->data[span.start + before + with.size + after - 1] = ' ';
  bytes_move(m->data + span.start + before, with.data, with.size);
  return true;
}

static bool insert_apart(struct mutation *m, struct bytes with) {
  uint32_t at = pick_boundary(m, mutation_input(m));
  return replace_apart(m, (struct span){at, at}, with);
}

static bool replace_a_word(struct mutation *m, struct bytes with) {
  struct span word = pick_word(m, mutation_input(m));
  return word.start < word.end && replace_apart(m, word, with);
}

static bool place_word(struct mutation *m, struct bytes word) {
  return rng_one_in(m->rng, 2) ? insert_apart(m, word) : replace_a_word(m, word);
}

// This replaces a word with a token.
bool mutate_word_to_token(struct mutation *m) { return replace_a_word(m, pick_token(m)); }

// This inserts a token as a word of its own.
bool mutate_add_token_word(struct mutation *m) { return insert_apart(m, pick_token(m)); }

// This puts a word of another input between words, or in place of one.
bool mutate_splice_word(struct mutation *m) {
  struct bytes source = pick_splice_source(m);
  return source.size && place_word(m, cut(source, pick_word(m, source)));
}

// This copies a word of the input to another place, which can link a definition to its use.
bool mutate_reuse_word(struct mutation *m) {
  uint8_t copy[2 * LONGEST_WORD];
  struct bytes word = cut(mutation_input(m), pick_word(m, mutation_input(m)));
  bytes_move(copy, word.data, word.size);
  return place_word(m, (struct bytes){copy, word.size});
}

// This takes a piece of one of the target's long strings. Such strings quote the program's own
// language, and its tables pack keywords end to end.
bool mutate_quote_long_token(struct mutation *m) {
  if (!m->long_tokens->count)
    return false;
  struct bytes long_token = tokens_get(m->long_tokens, tokens_pick(m->long_tokens, m->rng));
  struct span span = rng_one_in(m->rng, 2) ? pick_word(m, long_token) : pick_lexemes(m, long_token);
  if (lexeme_end(long_token, span.start) - span.start > LONGEST_TOKEN) {
    span.start += rng_below(m->rng, LONGEST_TOKEN);
    span.end = min_u32(long_token.size, span.start + 2 + rng_below(m->rng, 8));
  }
  m->token = cut(long_token, span);
  return place_word(m, m->token);
}

// This inserts a punctuation mark or white space, or replaces one with another.
bool mutate_set_symbol(struct mutation *m) {
  static const char symbols[] = "!\"#$%&'()*+,-./:;<=>?@[\\]^`{|}~ \t\n\r";
  uint8_t pair[2];
  pair[0] = pair[1] = (uint8_t)symbols[rng_below(m->rng, sizeof symbols - 1)];
  uint32_t at = pick_boundary(m, mutation_input(m));
  bool over = at < m->size && !is_word(m->data[at]) && rng_one_in(m->rng, 2);
  return replace_span(m, at, over, (struct bytes){pair, 1U + rng_one_in(m->rng, 8)});
}

static uint32_t write_number(struct mutation *m, uint8_t *out) {
  uint64_t value = rng_below(m->rng, rng_one_in(m->rng, 2) ? 4 : 70);
  if (rng_one_in(m->rng, 2))
    value = ((uint64_t)1 << rng_below(m->rng, 64 >> rng_below(m->rng, 3))) + value % 3 - 1;
  uint32_t size = 0, style = rng_below(m->rng, 16);
  if (style < 2)
    out[size++] = '-';
  if (style == 2)
    out[size++] = '0', out[size++] = 'x';
  size += write_digits(out + size, value, style == 2 ? 16 : 10, 'a', 1);
  if (style == 3 || style == 4) {
    out[size++] = style == 3 ? '.' : 'e';
    size += write_digits(out + size, rng_below(m->rng, 400), 10, 'a', 1);
  }
  return size;
}

// This replaces a number in the text, or inserts one.
bool mutate_set_number(struct mutation *m) {
  uint8_t digits[2 * LONGEST_NUMBER];
  struct bytes number = {digits, write_number(m, digits)};
  uint32_t at = rng_below(m->rng, m->size), limit = min_u32(m->size, at + LONGEST_WORD);
  while (at < limit && !is_digit(m->data[at]))
    at++;
  if (at == limit || rng_one_in(m->rng, 4))
    return place_word(m, number);
  struct span span = {at, at};
  while (span.start && is_digit(m->data[span.start - 1]))
    span.start--;
  while (span.end < m->size && is_digit(m->data[span.end]))
    span.end++;
  return replace(m, span, number);
}

// This erases a few words and symbols in a row.
bool mutate_erase_lexemes(struct mutation *m) {
  return m->size && replace(m, pick_lexemes(m, mutation_input(m)), (struct bytes){0});
}

// This brings in a few words and symbols in a row from another input.
bool mutate_splice_lexemes(struct mutation *m) {
  struct bytes source = pick_splice_source(m);
  if (!source.size)
    return false;
  struct bytes part = cut(source, pick_lexemes(m, source));
  if (rng_one_in(m->rng, 2))
    return insert_apart(m, part);
  return replace_apart(m, pick_lexemes(m, mutation_input(m)), part);
}

// This returns the place just after some `mark`, or 0 if there is none.
static uint32_t pick_after(struct mutation *m, struct bytes text, uint8_t mark) {
  uint32_t at = bytes_find(text, rng_below(m->rng, text.size), mark, 0);
  if (at == text.size)
    at = bytes_find(text, 0, mark, 0);
  return at == text.size ? 0 : at + 1;
}

static struct span up_to(struct bytes text, uint32_t start, uint8_t mark) {
  return (struct span){start, min_u32(text.size, bytes_find(text, start, mark, 0) + 1)};
}

// This takes what another input has between the same two symbols, which is likely to parse here
// too.
bool mutate_splice_between(struct mutation *m) {
  struct bytes input = mutation_input(m), source = pick_splice_source(m);
  struct span ours = pick_lexemes(m, input);
  if (!ours.start || !source.size)
    return false;
  while (ours.end < input.size && is_word(input.data[ours.end - 1]))
    ours.end++;
  uint32_t start = pick_after(m, source, input.data[ours.start - 1]);
  return start && replace(m, ours, cut(source, up_to(source, start, input.data[ours.end - 1])));
}

// This brings in whole lines, statements, list items or tags from another input.
bool mutate_splice_line(struct mutation *m) {
  static const char marks[] = "\n\n\n;;>,";
  struct bytes input = mutation_input(m), source = pick_splice_source(m);
  uint8_t mark = (uint8_t)marks[rng_below(m->rng, sizeof marks - 1)];
  uint32_t at = pick_after(m, input, mark), start = pick_after(m, source, mark);
  if (!at || !start)
    return false;
  struct span theirs = up_to(source, start == source.size ? 0 : start, mark);
  while (rng_one_in(m->rng, 3))
    theirs.end = up_to(source, theirs.end, mark).end;
  at = rng_one_in(m->rng, 8) ? 0 : at;
  struct span ours = rng_one_in(m->rng, 4) ? up_to(input, at, mark) : (struct span){at, at};
  return replace(m, ours, cut(source, theirs));
}

// This returns the span from an opening bracket to its partner, or an empty one.
static struct span pick_group(struct mutation *m, struct bytes text, const char *pair) {
  uint32_t start = pick_after(m, text, (uint8_t)pair[0]), depth = 1;
  for (uint32_t at = start; start && at < text.size; at++) {
    if (text.data[at] == (uint8_t)pair[1] && !--depth)
      return (struct span){start - 1, at + 1};
    depth += text.data[at] == (uint8_t)pair[0];
  }
  return (struct span){0};
}

// This brings in a part of another input that is in brackets or quotes.
bool mutate_splice_group(struct mutation *m) {
  const char *pair = &"()()[]{}<>\"\"''"[2 * rng_below(m->rng, 7)];
  struct bytes source = pick_splice_source(m);
  struct bytes group = cut(source, pick_group(m, source, pair));
  if (!group.size)
    return false;
  struct span ours = pick_group(m, mutation_input(m), pair);
  return ours.end && rng_one_in(m->rng, 2) ? replace(m, ours, group) : place_word(m, group);
}
