// Makes as many of an input's bytes random as leave its path unchanged. An operand that was in many
// places, such as a zero, is then in one.
#pragma once

#include "engine/engine.h"

struct bytes colour(struct engine *engine, struct bytes seed);
