// This file keeps the optimiser from blurring the stacks by which bugs are told apart.
#include "passes.h"

#include "llvm/IR/InstIterator.h"

using namespace llvm;

namespace {

bool reportsFailure(const CallBase &call) {
  const Function *callee = call.getCalledFunction();
  return call.doesNotReturn() ||
         (callee && kraken::hasPrefix(callee->getName(), "__ubsan_handle_"));
}

} // namespace

// Otherwise all of a function's calls to abort() are folded into one, inlined ones included.
void kraken::keepFailuresApart(Module &module) {
  for (Function &function : module)
    for (Instruction &instruction : instructions(function))
      if (auto *call = dyn_cast<CallBase>(&instruction))
        if (reportsFailure(*call))
          call->addFnAttr(Attribute::NoMerge);
}

// A function that ends in a jump to memcpy() or free() is gone from the stack when that fails.
// Calls within the file may stay jumps, since a program may rely on that to recurse.
void kraken::keepCallers(Module &module) {
  for (Function &function : module)
    for (Instruction &instruction : instructions(function))
      if (auto *call = dyn_cast<CallInst>(&instruction))
        if (call->getTailCallKind() == CallInst::TCK_Tail && call->getCalledFunction() &&
            call->getCalledFunction()->isDeclaration())
          call->setTailCall(false);
}
