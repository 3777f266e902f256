// This is __AFL_INIT(). Runs start from the call, and not from before main().
#include "runtime/abi.h"

__attribute__((weak)) const char __kraken_defers = 1;

// This starts the forkserver, if a fuzzer is attached.
void __kraken_afl_init(void) { __kraken_serve(NULL); }
