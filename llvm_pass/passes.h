// These are the steps of Kraken's clang plug-in. They insert probes and hold no policy. The section
// and symbol names that they use are read by executor/runtime/shim.c.
//
// The plug-in is built on the user's machine, against any LLVM from 14 on, and stays in C++14.
#pragma once

#include "versions.h"

#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/Path.h"

namespace kraken {

// ---- Steps before optimisation ----

// This leaves functions uninstrumented, by the user's allow and deny lists.
void selectFunctions(llvm::Module &module);

// This notes the module's functions, lines and tests as they were written.
void recordSourceGraph(llvm::Module &module);

// This stores the module's strings as tokens.
void collectTokens(llvm::Module &module);

// This keeps calls that do not return, and UBSan's reports, from being merged.
void keepFailuresApart(llvm::Module &module);

// This keeps branches from becoming arithmetic, and switches from becoming tables.
void keepBranches(llvm::Module &module);

// ---- Steps after inlining ----

// This keeps calls of memcmp() from being expanded before they can be traced.
void keepMemcmpCalls(llvm::Module &module);

// ---- Steps after optimisation, before the sanitizers ----

// This undoes keepMemcmpCalls.
void allowMemcmpExpansion(llvm::Module &module);

// This sets a flag at the entry of each region.
void markRegions(llvm::Module &module);

// This notes each function's control-flow graph, before the sanitizers change it.
void recordCfgs(llvm::Module &module);

// ---- Steps after the sanitizers ----

// This stores those graphs in the binary.
void storeCfgs(llvm::Module &module);

// This stores what recordSourceGraph noted.
void storeSourceGraph(llvm::Module &module);

// This keeps tail calls of other files' functions from hiding their callers.
void keepCallers(llvm::Module &module);

// This lets the back end use jump tables again.
void allowJumpTables(llvm::Module &module);

// This removes ThreadSanitizer's checks of the coverage maps.
void allowCoverageRaces(llvm::Module &module);

// This makes the edge counters stop at 255.
void saturateCounters(llvm::Module &module);

// This reports the operands of memcmp(), strcmp() and the like.
void traceLibraryComparisons(llvm::Module &module);

// This reports each `<`, `<=`, `>` and `>=` with the side on which its boundary lies.
void traceRangeChecks(llvm::Module &module);

// This makes each comparison callback run only in a traced run.
void checkTraceFlag(llvm::Module &module);

// ---- Helpers ----

// This returns whether the text starts with the prefix.
inline bool hasPrefix(llvm::StringRef text, llvm::StringRef prefix) {
  return text.take_front(prefix.size()) == prefix;
}

// This returns the text as valid UTF-8, which JSON needs.
inline std::string textOf(llvm::StringRef text) {
  return llvm::json::isUTF8(text) ? text.str() : llvm::json::fixUTF8(text);
}

// This returns the whole path of the file that a function is in.
inline std::string pathOf(const llvm::DIScope *scope) {
  const bool isWhole = llvm::sys::path::is_absolute(scope->getFilename());
  llvm::SmallString<256> path(isWhole ? "" : scope->getDirectory());
  llvm::sys::path::append(path, scope->getFilename());
  return textOf(path);
}

// This returns whether a block runs only when one of UBSan's checks has failed.
inline bool isSanitizerReport(const llvm::BasicBlock &block) {
  return llvm::any_of(block, [](const llvm::Instruction &instruction) {
    const auto *call = llvm::dyn_cast<llvm::CallBase>(&instruction);
    const llvm::StringRef name = call ? call->getCalledOperand()->getName() : "";
    return hasPrefix(name, "__ubsan_handle_") || name == "llvm.ubsantrap";
  });
}

// This returns whether clang calls a function of this name for a comparison of two integers.
inline bool isComparisonCallback(llvm::StringRef name) {
  return hasPrefix(name, "__sanitizer_cov_trace_cmp") ||
         hasPrefix(name, "__sanitizer_cov_trace_const_cmp");
}

// This returns whether a function is the user's own code, and is to get coverage.
inline bool isInstrumentable(const llvm::Function &function) {
  return !function.isDeclaration() && !function.hasAvailableExternallyLinkage() &&
         !function.hasFnAttribute(llvm::Attribute::NoSanitizeCoverage) &&
         !function.hasFnAttribute(llvm::Attribute::Naked) &&
         !hasPrefix(function.getName(), "__sanitizer_") &&
         !function.getName().contains(".module_ctor") &&
         !function.getName().contains(".module_dtor");
}

// This marks an instruction of ours, so that sanitizers leave it alone.
inline void hideFromSanitizers(llvm::Instruction *instruction) {
  instruction->setMetadata("nosanitize", llvm::MDNode::get(instruction->getContext(), {}));
}

} // namespace kraken
