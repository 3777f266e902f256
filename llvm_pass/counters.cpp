// This file makes edge counters stop at 255. Clang's wrap, so an edge taken 256 times looks
// unvisited.
#include "passes.h"

#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/InstIterator.h"

using namespace llvm;

namespace {

bool isCounter(const Value *address) {
  const auto *global = dyn_cast<GlobalVariable>(getUnderlyingObject(address));
  return global && global->getSection() == "__sancov_cntrs";
}

} // namespace

void kraken::saturateCounters(Module &module) {
  for (Function &function : module)
    for (Instruction &instruction : instructions(function)) {
      auto *store = dyn_cast<StoreInst>(&instruction);
      if (!store || !isCounter(store->getPointerOperand()))
        continue;
      if (auto *sum = dyn_cast<BinaryOperator>(store->getValueOperand())) {
        IRBuilder<> builder(sum);
        Value *hasRoom = builder.CreateICmpULT(sum->getOperand(0), builder.getInt8(UINT8_MAX));
        sum->setOperand(1, builder.CreateZExt(hasRoom, builder.getInt8Ty()));
      }
    }
}
