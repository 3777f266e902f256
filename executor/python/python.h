// The files in this folder are the engine's side of a Python target. kraken_server/python_target
// runs inside the interpreter, instruments the code that it imports, and calls these by ctypes.
//
// The interpreter's functions are looked up by name, so Kraken builds without Python's headers.
#pragma once

#include "preload/preload.h"

// ---- probes.c ----

// This makes the probes count edges, or not. What an import does is no input's doing.
EXPORT void kraken_python_set_counting(bool is_on);

// ---- extensions.c ----

// This returns the next extension that was loaded before the engine was attached, or null.
struct kraken_image *python_take_waiting_image(void);

// ---- faults.c ----

// This keeps the name under which faulthandler prints a module's file.
void python_note_name(const struct kraken_module *module, const char *printed_path);

// This makes each recorded stack end in Python's frames. On `signal`, faulthandler must write them
// to `descriptor`.
EXPORT void kraken_python_watch_stack(int descriptor, int signal);
