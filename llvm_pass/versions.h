// This file holds everything that differs between the versions of LLVM from 14 to 24. No other file
// tests the version.
#pragma once

#include "llvm/Config/llvm-config.h"
#include "llvm/IR/Instructions.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"

#if __has_include("llvm/Plugins/PassPlugin.h")
#include "llvm/Plugins/PassPlugin.h"
#else
#include "llvm/Passes/PassPlugin.h"
#endif

namespace kraken {

// This is the base class of a pass that also runs at -O0.
#if LLVM_VERSION_MAJOR >= 23
template <typename Pass> using RequiredPass = llvm::RequiredPassInfoMixin<Pass>;
#else
template <typename Pass> struct RequiredPass : llvm::PassInfoMixin<Pass> {
  static bool isRequired() { return true; }
};
#endif

// This adds passes between inlining and the optimiser's last stage. LLVM 14 has no such place, so
// it does not run them.
template <typename Callback> void addAfterInlining(llvm::PassBuilder &builder, Callback callback) {
#if LLVM_VERSION_MAJOR >= 15
  builder.registerOptimizerEarlyEPCallback(callback);
#endif
}

// This returns the type of C's `void *`.
inline llvm::Type *pointerType(llvm::LLVMContext &context) {
#if LLVM_VERSION_MAJOR >= 17
  return llvm::PointerType::get(context, 0);
#else
  return llvm::Type::getInt8PtrTy(context);
#endif
}

// This returns what a two-way branch tests, or null for any other instruction.
inline const llvm::Value *branchCondition(const llvm::Instruction &instruction) {
#if LLVM_VERSION_MAJOR >= 23
  const auto *branch = llvm::dyn_cast<llvm::CondBrInst>(&instruction);
  return branch ? branch->getCondition() : nullptr;
#else
  const auto *branch = llvm::dyn_cast<llvm::BranchInst>(&instruction);
  return branch && branch->isConditional() ? branch->getCondition() : nullptr;
#endif
}

// This moves `instruction` into a new block that runs only if `condition` is true.
inline void runOnlyIf(llvm::Value *condition, llvm::Instruction *instruction,
                      llvm::MDNode *weights) {
#if LLVM_VERSION_MAJOR >= 20
  instruction->moveBefore(
      llvm::SplitBlockAndInsertIfThen(condition, instruction->getIterator(), false, weights)
          ->getIterator());
#else
  instruction->moveBefore(llvm::SplitBlockAndInsertIfThen(condition, instruction, false, weights));
#endif
}

} // namespace kraken
