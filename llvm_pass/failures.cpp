// The optimiser folds all of a function's calls to abort() into one, inlined ones included. Their
// stacks would then be the same, and different bugs would be filed as one.
#include "passes.h"

#include "llvm/IR/InstIterator.h"

using namespace llvm;

void kraken::keepFailuresApart(Module &module) {
  for (Function &function : module)
    for (Instruction &instruction : instructions(function))
      if (auto *call = dyn_cast<CallBase>(&instruction))
        if (call->doesNotReturn())
          call->addFnAttr(Attribute::NoMerge);
}
