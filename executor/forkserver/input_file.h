// The file behind `@@` or stdin.
#pragma once

#include "engine/bytes.h"

// Targets delete, rename and replace their input. This makes sure that `path` is our file again.
void input_file_claim(const char *path);

void input_file_write(struct bytes input);
