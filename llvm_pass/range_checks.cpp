// This file tells the engine which comparisons test an order, and where their boundary lies.
// Clang's own callbacks do not say what is tested, and leave out pointers.
#include "passes.h"

#include "llvm/IR/Dominators.h"
#include "llvm/IR/InstIterator.h"

using namespace llvm;

namespace {

// These are the values of `enum kraken_compare_flag` in executor/runtime/abi.h.
enum Flag : uint16_t { IsConstant = 16, Below = 32, Above = 64, Pointers = 128, Shifted = 256 };

uint32_t sideOf(CmpInst::Predicate predicate) {
  return ICmpInst::isLT(predicate) || ICmpInst::isGE(predicate) ? Below : Above;
}

void trace(Instruction *before, Value *a, Value *b, uint32_t shape) {
  IRBuilder<> builder(before);
  Type *word = builder.getInt64Ty();
  const auto widen = [&](Value *value) {
    return value->getType()->isPointerTy() ? builder.CreatePtrToInt(value, word)
                                           : builder.CreateZExt(value, word);
  };
  const FunctionCallee hook = before->getModule()->getOrInsertFunction(
      "__kraken_trace_order", builder.getVoidTy(), word, word, builder.getInt32Ty());
  builder.CreateCall(hook, {widen(a), widen(b), builder.getInt32(shape)});
}

// Clang puts its callback just before the comparison.
CallInst *callbackOf(ICmpInst &comparison) {
  auto *call = dyn_cast_or_null<CallInst>(comparison.getPrevNode());
  const Function *callee = call ? call->getCalledFunction() : nullptr;
  return callee && kraken::isComparisonCallback(callee->getName()) ? call : nullptr;
}

// The optimiser turns `first <= x && x <= last` into the unsigned `x - first <= last - first`.
bool isMergedRange(const ICmpInst &comparison) {
  const auto *sum = dyn_cast<BinaryOperator>(comparison.getOperand(0));
  return comparison.isUnsigned() && sum && sum->getOpcode() == Instruction::Add &&
         isa<ConstantInt>(sum->getOperand(1)) && isa<ConstantInt>(comparison.getOperand(1));
}

// Clang passes a constant first.
void replaceCallback(CallInst *callback, const ICmpInst &comparison) {
  Value *a = callback->getArgOperand(0), *b = callback->getArgOperand(1);
  const bool isSwapped = isa<ConstantInt>(comparison.getOperand(1));
  uint32_t shape = a->getType()->getIntegerBitWidth() / 8;
  shape |= sideOf(isSwapped ? comparison.getSwappedPredicate() : comparison.getPredicate());
  shape |= isa<ConstantInt>(a) ? IsConstant : 0;
  shape |= isMergedRange(comparison) ? Shifted : 0;
  trace(callback, a, b, shape);
  callback->eraseFromParent();
}

// A test that closes a loop always reaches its boundary, and is often in the hottest code.
bool isCheck(const ICmpInst &comparison, const DominatorTree &dominators) {
  return any_of(comparison.users(), [&](const User *user) {
    const auto *branch = cast<Instruction>(user);
    return kraken::branchCondition(*branch) == &comparison &&
           none_of(successors(branch), [&](const BasicBlock *next) {
             return dominators.dominates(next, branch->getParent());
           });
  });
}

} // namespace

void kraken::traceRangeChecks(Module &module) {
  for (Function &function : module) {
    if (!isInstrumentable(function))
      continue;
    const DominatorTree dominators(function);
    for (Instruction &instruction : instructions(function)) {
      auto *comparison = dyn_cast<ICmpInst>(&instruction);
      if (!comparison || !comparison->isRelational() || comparison->getMetadata("nosanitize"))
        continue;
      Value *a = comparison->getOperand(0), *b = comparison->getOperand(1);
      if (a->getType()->isPointerTy() && isCheck(*comparison, dominators))
        trace(comparison, a, b, sizeof(uint64_t) | Pointers | sideOf(comparison->getPredicate()));
      else if (CallInst *callback = callbackOf(*comparison))
        replaceCallback(callback, *comparison);
    }
  }
}
