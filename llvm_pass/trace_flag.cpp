// This file puts every comparison callback behind an inline test of the trace flag, a byte named
// __kraken_gate. One binary then serves both for fast runs and for runs that log comparisons. The
// calls alone would double the run time.
#include "passes.h"

#include "llvm/IR/InstIterator.h"
#include "llvm/IR/MDBuilder.h"

using namespace llvm;

namespace {

bool isCallback(const Instruction &instruction) {
  const auto *call = dyn_cast<CallInst>(&instruction);
  if (!call || !call->getCalledFunction())
    return false;
  const StringRef name = call->getCalledFunction()->getName();
  return kraken::isComparisonCallback(name) || name == "__sanitizer_cov_trace_switch" ||
         kraken::hasPrefix(name, "__kraken_trace_");
}

void runOnlyIfTracing(Instruction *callback) {
  IRBuilder<> builder(callback);
  auto *flag = cast<GlobalVariable>(
      callback->getModule()->getOrInsertGlobal("__kraken_gate", builder.getInt8Ty()));
  flag->setVisibility(GlobalValue::HiddenVisibility);
  LoadInst *state = builder.CreateLoad(builder.getInt8Ty(), flag);
  kraken::hideFromSanitizers(state);
  MDNode *rarely = MDBuilder(builder.getContext()).createBranchWeights(1, 100000);
  kraken::runOnlyIf(builder.CreateIsNotNull(state), callback, rarely);
}

} // namespace

void kraken::checkTraceFlag(Module &module) {
  SmallVector<Instruction *, 0> callbacks;
  for (Function &function : module)
    for (Instruction &instruction : instructions(function))
      if (isCallback(instruction))
        callbacks.push_back(&instruction);
  for (Instruction *callback : callbacks)
    runOnlyIfTracing(callback);
}
