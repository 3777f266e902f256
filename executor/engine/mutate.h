// This is the table of mutators. A row holds the name, and the techniques that it depends on.
#pragma once

#include "engine/mutation.h"

#define MUTATORS(X)                                                                                \
  X(flip_bit, 0)                                                                                   \
  X(set_byte, 0)                                                                                   \
  X(set_boundary, 0)                                                                               \
  X(add_to_integer, 0)                                                                             \
  X(insert_byte, 0)                                                                                \
  X(insert_run, 0)                                                                                 \
  X(erase_block, 0)                                                                                \
  X(clone_block, 0)                                                                                \
  X(copy_block, 0)                                                                                 \
  X(repeat_block, 0)                                                                               \
  X(insert_token, 0)                                                                               \
  X(overwrite_token, 0)                                                                            \
  X(splice_insert, 0)                                                                              \
  X(splice_overwrite, 0)                                                                           \
  X(splice_tail, 0)                                                                                \
  X(resize_field, KRAKEN_LENGTH_FIELDS)                                                            \
  X(replace_operand, KRAKEN_COMPARISONS)                                                           \
  X(insert_operand, KRAKEN_COMPARISONS)                                                            \
  X(word_to_token, KRAKEN_TEXT)                                                                    \
  X(add_token_word, KRAKEN_TEXT)                                                                   \
  X(splice_word, KRAKEN_TEXT)                                                                      \
  X(reuse_word, KRAKEN_TEXT)                                                                       \
  X(quote_long_token, KRAKEN_TEXT)                                                                 \
  X(set_symbol, KRAKEN_TEXT)                                                                       \
  X(set_number, KRAKEN_TEXT)                                                                       \
  X(erase_lexemes, KRAKEN_TEXT)                                                                    \
  X(splice_lexemes, KRAKEN_TEXT)                                                                   \
  X(splice_between, KRAKEN_TEXT)                                                                   \
  X(splice_line, KRAKEN_TEXT)                                                                      \
  X(splice_group, KRAKEN_TEXT)

#define DECLARE(name, techniques) mutator mutate_##name;
MUTATORS(DECLARE)
#undef DECLARE
