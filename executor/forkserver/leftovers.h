// Removes the files that runs leave in the scratch folder, so that none can block a later run.
#pragma once

// Notes the entries that are there now. They are the target's set-up, and are kept.
void leftovers_begin(const char *input_path);

// Costs one system call if there is nothing to remove.
void leftovers_remove(void);
