// This file finds an operand of a comparison in the input, in any of the encodings that the input
// may use, and writes the other operand there in the same encoding.
#pragma once

#include "engine/cmp_log.h"
#include "engine/mutation.h"

// Integers have the most encodings: four widths in both byte orders, two decimal and two in hex.
enum { ENCODINGS = 12, FIRST_TEXT_ENCODING = 8, NOWHERE = UINT32_MAX };

// This says how closely the input must match `from`.
enum substitution_match {
  MATCH_EXACT,  // it must be there as it is
  MATCH_NUMBER, // likewise, but leading zeros may be overwritten too
  MATCH_LOOSE,  // letters may be in either case, and it may run over the end of the input
};

// A substitution is a pair of encoded operands: the one to look for, and the one to write.
struct substitution {
  enum substitution_match match;
  uint32_t from_size, to_size;
  uint32_t removed; // so many bytes make way for `to`
  uint8_t from[LONGEST_OPERAND], to[LONGEST_OPERAND + 1];
};

// This fills in a substitution, or returns false if the operands have no such encoding. `side` is
// the operand that comes from the input, and `delta` is added to the other if that is an integer.
// Wider encodings have lower numbers.
bool substitution_encode(struct substitution *substitution, const struct comparison *c,
                         uint32_t side, uint32_t encoding, int delta);

// This returns the first place from `start` on where `from` is, or NOWHERE.
uint32_t substitution_find(const struct substitution *substitution, struct bytes input,
                           uint32_t start);

// This does the same as substitution_find, but wraps around to the start of the input.
uint32_t substitution_find_around(const struct substitution *substitution, struct bytes input,
                                  uint32_t start);

// This writes `to` at a place in the mutant, and returns false if there is no room.
bool substitution_apply(const struct substitution *substitution, struct mutation *m, uint32_t at);
