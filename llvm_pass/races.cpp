// This file removes ThreadSanitizer's checks of the edge counters and the region flags, which
// threads share without a lock on purpose. Clang 14 ignores the `nosanitize` mark on those
// accesses.
#include "passes.h"

#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/InstIterator.h"

using namespace llvm;

namespace {

bool checksCoverageForRaces(const Instruction &instruction) {
  const auto *call = dyn_cast<CallInst>(&instruction);
  if (!call || !call->getCalledFunction() || call->arg_size() != 1 ||
      !kraken::hasPrefix(call->getCalledFunction()->getName(), "__tsan_"))
    return false;
  const auto *global = dyn_cast<GlobalVariable>(getUnderlyingObject(call->getArgOperand(0)));
  return global &&
         (global->getSection() == "__sancov_cntrs" || global->getSection() == "__kraken_regions");
}

} // namespace

void kraken::allowCoverageRaces(Module &module) {
  for (Function &function : module)
    for (Instruction &instruction : make_early_inc_range(instructions(function)))
      if (checksCoverageForRaces(instruction))
        instruction.eraseFromParent();
}
