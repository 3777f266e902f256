// This seccomp filter lets through the system calls that leave no state in the process, and those
// made by kernel_call. Any other raises SIGSYS, and is not executed.
#pragma once

#include <stdbool.h>

// This installs the filter. Descriptors from `first_own` to just before `own_end` are a run's own.
bool filter_install(int first_own, int own_end, bool is_server);
