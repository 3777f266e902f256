// This file keeps the optimiser from turning small branches into arithmetic and switches into
// tables. Neither has an edge to count, so the fuzzer could not tell their cases apart.
#include "passes.h"

using namespace llvm;

namespace {

constexpr const char *noTables = "no-jump-tables";
constexpr const char *ours = "kraken-no-tables";

} // namespace

void kraken::keepBranches(Module &module) {
  for (Function &function : module) {
    if (!isInstrumentable(function))
      continue;
    function.addFnAttr(Attribute::OptForFuzzing);
    if (!function.hasFnAttribute(noTables)) {
      function.addFnAttr(noTables, "true");
      function.addFnAttr(ours);
    }
  }
}

void kraken::allowJumpTables(Module &module) {
  for (Function &function : module)
    if (function.hasFnAttribute(ours))
      function.removeFnAttr(noTables);
}
