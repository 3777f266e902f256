// A parser for a small configuration language. It has four planted bugs; do not use it.
//
//   [server]
//   name = "caf\u00e9"
//   workers = 2 * (3 + 1)
//   ports = [80, 443, [8000, 8080]]
//   backup = $name
//   unset ports
#pragma once

#include <stdbool.h>
#include <stddef.h>

// Returns whether the text is valid.
bool config_check(const char *text, size_t size);
