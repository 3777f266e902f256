// The steps of Kraken's clang plug-in. They insert probes and hold no policy; the section and
// symbol names that they use are read by executor/runtime/shim.c.
//
// The plug-in is built on the user's machine, against any LLVM from 14 on, and stays in C++14.
#pragma once

#include "versions.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Module.h"

namespace kraken {

// Before optimisation.
void selectFunctions(llvm::Module &module);
void collectTokens(llvm::Module &module);
void keepFailuresApart(llvm::Module &module);
void keepBranches(llvm::Module &module);

// After inlining.
void keepMemcmpCalls(llvm::Module &module);

// After optimisation, before the sanitizers.
void allowMemcmpExpansion(llvm::Module &module);
void markRegions(llvm::Module &module);
void sketchOutlines(llvm::Module &module);

// After the sanitizers.
void storeOutlines(llvm::Module &module);
void keepCallers(llvm::Module &module);
void allowJumpTables(llvm::Module &module);
void allowCoverageRaces(llvm::Module &module);
void saturateCounters(llvm::Module &module);
void traceLibraryComparisons(llvm::Module &module);
void gateComparisons(llvm::Module &module);

inline bool hasPrefix(llvm::StringRef text, llvm::StringRef prefix) {
  return text.take_front(prefix.size()) == prefix;
}

inline bool isInstrumentable(const llvm::Function &function) {
  return !function.isDeclaration() && !function.hasAvailableExternallyLinkage() &&
         !function.hasFnAttribute(llvm::Attribute::NoSanitizeCoverage) &&
         !function.hasFnAttribute(llvm::Attribute::Naked) &&
         !hasPrefix(function.getName(), "__sanitizer_") &&
         !function.getName().contains(".module_ctor") &&
         !function.getName().contains(".module_dtor");
}

inline void hideFromSanitizers(llvm::Instruction *instruction) {
  instruction->setMetadata("nosanitize", llvm::MDNode::get(instruction->getContext(), {}));
}

} // namespace kraken
