// How one operand of a comparison may be spelt in the input, and how the other would be there.
#pragma once

#include "engine/comparisons.h"
#include "engine/mutation.h"

// Integers have the most: four widths in both byte orders, two decimal and two hexadecimal.
enum { SPELLINGS = 12, FIRST_TEXT_SPELLING = 8, NOWHERE = UINT32_MAX };

enum swap_fit {
  SWAP_EXACT,  // `from` must be there as it is
  SWAP_NUMBER, // likewise, but leading zeros may be used up
  SWAP_LOOSE,  // in either case of letters, and it may run over the end of the input
};

struct swap {
  enum swap_fit fit;
  uint32_t from_size, to_size;
  uint32_t removed; // the bytes that make way for `to`
  uint8_t from[LONGEST_OPERAND], to[LONGEST_OPERAND + 1];
};

// `side` is the operand that comes from the input. `nudge` is added to the other, if an integer.
// Returns false if the operands cannot be spelt that way. Wider spellings come first.
bool swap_spell(struct swap *swap, const struct comparison *c, uint32_t side, uint32_t spelling,
                int nudge);

// The first place from `start` on where `from` is, or NOWHERE.
uint32_t swap_find(const struct swap *swap, struct bytes input, uint32_t start);

// Likewise, but goes on from the beginning.
uint32_t swap_find_around(const struct swap *swap, struct bytes input, uint32_t start);

bool swap_apply(const struct swap *swap, struct mutation *m, uint32_t at);
