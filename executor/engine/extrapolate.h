// This file makes a mutation many times over: it adds a multiple of the same amount to the same
// number, or inserts or erases a multiple of the same bytes.
#pragma once

#include "engine/mutation.h"

// A change is what lies between the common start and the common end of two inputs.
struct change {
  struct bytes before, after; // the whole inputs
  uint32_t at, removed, added;
};

// This returns the change that makes one input into another.
struct change change_between(struct bytes before, struct bytes after);

// This starts from the input before the change, and makes the change so many times. A negative
// number makes its opposite. It returns false if the change cannot be repeated, or there is no
// room.
bool extrapolate(struct mutation *m, const struct change *change, int64_t times);
