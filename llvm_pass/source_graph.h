// The source graph describes one translation unit as the user wrote it, before any optimisation:
// its functions, their blocks and lines, what each branch tests, and where values come from.
// kraken_server/coverage/units.py reads it, and describes each column.
#pragma once

#include "passes.h"

#include "llvm/ADT/StringMap.h"
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/Support/JSON.h"

#include <string>

namespace kraken {

constexpr int64_t none = -1;

// This is a table of integers, which is written as one flat JSON array.
class Rows {
public:
  void add(std::initializer_list<int64_t> row) { numbers.append(row); }

  void write(llvm::raw_ostream &out) const {
    out << '[';
    for (size_t i = 0, count = numbers.size(); i < count; i++)
      (i ? out << ',' : out) << numbers.data()[i];
    out << ']';
  }

private:
  llvm::SmallVector<int64_t, 0> numbers;
};

// This numbers strings in the order in which they are first used.
class Names {
public:
  int64_t numberOf(llvm::StringRef name) {
    const auto entry = numbers.try_emplace(name, list.size());
    if (entry.second)
      list.push_back(textOf(name));
    return entry.first->second;
  }

  llvm::json::Array take() { return std::move(list); }

private:
  llvm::StringMap<int64_t> numbers;
  llvm::json::Array list;
};

// This is the record of one translation unit, while it is being written.
struct Unit {
  Names files, symbols, texts;
  llvm::json::Array functions;
  Rows aliases, blocks, successors, lines, uses, members, tests, cases, flows, indirectCalls,
      movedBlocks;

  // The name of a symbol that other units cannot see starts with a colon.
  int64_t symbolOf(const llvm::GlobalValue &value) {
    return symbols.numberOf((value.hasLocalLinkage() ? ":" : "") + value.getName().str());
  }
};

// This is something that holds a value: a variable, a field, a parameter or a function's result.
struct Holder {
  int64_t symbol, position;
};

// This records how values move between holders in one function.
class FlowRecorder {
public:
  FlowRecorder(Unit &record, const llvm::Function &function);

  // This records what an instruction assigns, passes or returns.
  void add(const llvm::Instruction &instruction, int64_t inBlock);

  // This makes a new holder that the values flow into, and returns its position.
  int64_t watch(llvm::ArrayRef<const llvm::Value *> values, int64_t inBlock);

private:
  struct Way;

  Holder holderAt(const llvm::Value *address);
  void addCall(const llvm::CallBase &call);
  void emit(const Way &way, Holder from);
  void trace(const llvm::Value *value, Way way);
  void traceArithmetic(const llvm::BinaryOperator &operation, Way way);
  void traceCall(const llvm::CallBase &call, Way way);
  void traceLoad(const llvm::LoadInst &load, Way way);

  Unit &unit;
  int64_t self, block = none, nextPosition;
  llvm::DenseMap<const llvm::Value *, int64_t> variables;
};

// This records a global variable's first value, and the functions that it holds.
void recordGlobal(Unit &unit, const llvm::GlobalVariable &global);

// This returns the number of the constant string that a value points to, or `none`.
int64_t textAt(Unit &unit, const llvm::Value *value, size_t length = llvm::StringRef::npos);

// This returns whether a global variable could hold a function, directly or through another.
bool mayLeadToCode(const llvm::GlobalVariable &global);

// This is a test with two outcomes, without the negations and conversions around it.
struct Condition {
  llvm::CmpInst::Predicate predicate;
  const llvm::Value *left, *right; // With no `right`, `left` is compared with 0.
  const llvm::Instruction *origin; // This has the place in the source, if anything does.
  bool isNegated;
};

// This returns what a branch really tests, given its operand.
Condition conditionOf(const llvm::Value *value);

// This returns whether a value is an integer constant or null, and gives its value.
bool isConstant(const llvm::Value *value, int64_t &number);

// This is what the optimised code is later matched against: one block of the source graph.
struct SourceBlock {
  int64_t dominator = none;
  int64_t ifTrue = none, ifFalse = none; // For a switch, `ifFalse` is the default.
  llvm::CmpInst::Predicate predicate = llvm::CmpInst::BAD_ICMP_PREDICATE;
  bool hasConstant = false, onlyTests = false;
  int64_t constant = 0;
  llvm::SmallVector<std::pair<int64_t, int64_t>, 0> cases; // each value, and its block
};

// This returns whether a function comes from one of the system's headers.
bool isInSystemHeader(const llvm::DISubprogram &source);

// This returns the source block that code with this location came from, or `none`.
int64_t sourceBlockAt(const llvm::DILocation &location);

// This returns a source block of the current unit, by its number.
const SourceBlock &sourceBlock(int64_t number);

// This returns the first source block of a function, or `none` if the graph leaves it out.
int64_t sourceEntryOf(const llvm::Function &function);

// This returns the hash that identifies the current unit's record.
uint64_t unitId();

// This returns JSON fields that say which source blocks each block of optimised code proves to
// have run. The blocks are given with their numbers.
std::string traceToSource(const llvm::Function &function,
                          const llvm::DenseMap<const llvm::BasicBlock *, int64_t> &numbers);

} // namespace kraken
