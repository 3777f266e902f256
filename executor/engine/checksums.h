// Finds the comparisons that check checksums, and mends inputs that fail them.
#pragma once

#include "engine/engine.h"

// Tries out the likely sites in the log, which is the seed's. Returns whether it passes a checksum.
bool checksums_probe(struct engine *engine, struct mutation *m, struct bytes seed);

// Judges the input, and then each version of it on the way to passing all known checksums.
void checksums_judge(struct engine *engine, struct mutation *m);
