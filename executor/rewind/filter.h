// A seccomp filter that lets through the system calls which leave no state in the process, and
// those made by kernel_call. Any other raises SIGSYS, and is not executed.
#pragma once

#include <stdbool.h>

// Descriptors from `first_own` up to, but without, `own_end` can only be a run's own.
bool filter_install(int first_own, int own_end);
