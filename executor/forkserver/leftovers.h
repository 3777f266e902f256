// This file removes the files that runs leave in the scratch folder, so that none can block a later
// run.
#pragma once

// This notes the entries that are there now. They are the target's set-up, and are kept.
void leftovers_begin(const char *input_path);

// This removes all other entries. It costs one system call if there are none.
void leftovers_remove(void);
