// The mutation operators.
#pragma once

#include "engine/mutation.h"

#define MUTATORS(X)                                                                                \
  X(flip_bit)                                                                                      \
  X(set_byte)                                                                                      \
  X(set_boundary)                                                                                  \
  X(add_to_integer)                                                                                \
  X(insert_byte)                                                                                   \
  X(insert_run)                                                                                    \
  X(erase_block)                                                                                   \
  X(clone_block)                                                                                   \
  X(copy_block)                                                                                    \
  X(repeat_block)                                                                                  \
  X(insert_token)                                                                                  \
  X(overwrite_token)                                                                               \
  X(splice_insert)                                                                                 \
  X(splice_overwrite)                                                                              \
  X(splice_tail)

#define DECLARE(name) mutator mutate_##name;
MUTATORS(DECLARE)
#undef DECLARE
