// This is __AFL_LOOP(n). Without a fuzzer, the loop's body runs once.
#include "runtime/abi.h"

const char __kraken_loops = 1;

// This returns whether the loop has another input to run.
int __kraken_afl_loop(unsigned most_runs) {
  static int turns;
  __kraken_serve(NULL);
  return __kraken_hooks ? __kraken_hooks->next_run(__kraken_hooks->context, most_runs) : !turns++;
}
