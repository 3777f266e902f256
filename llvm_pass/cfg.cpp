// This file stores each function's control-flow graph in the binary: its blocks, their source
// lines, and the edges between them. kraken_server/coverage/cfg.py reads it, and describes the
// format.
//
// Blocks are noted before the sanitizers cut them up, and tied to their counters afterwards.
#include "source_graph.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Demangle/Demangle.h"
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MD5.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"

#include <map>

using namespace llvm;

namespace {

constexpr int64_t cfgFormat = 2;
constexpr unsigned deepestTable = 4; // of constants that lead to a function

std::string keyOf(const Function &function) {
  const std::string unit =
      function.hasLocalLinkage() ? function.getParent()->getSourceFileName() : "";
  return utohexstr(MD5Hash(unit + ":" + function.getName().str()));
}

// This finds the functions that a value refers to: called ones, callbacks, and those in tables.
void findFunctions(const Value *value, SetVector<const Function *> &found, unsigned depth = 0) {
  if (const auto *function = dyn_cast<Function>(value)) {
    if (!function->isIntrinsic())
      found.insert(function);
  } else if (isa<Constant>(value) && !isa<BlockAddress>(value) && depth < deepestTable) {
    for (const Value *part : cast<Constant>(value)->operands())
      findFunctions(part, found, depth + !isa<ConstantExpr>(value));
  }
}

// This collects one function's control-flow graph, and writes it as JSON.
class FunctionCfg {
public:
  explicit FunctionCfg(Function &function) {
    // Clang's coverage pass would do the same, to have a block for each edge.
    SplitAllCriticalEdges(function, CriticalEdgeSplittingOptions().setIgnoreUnreachableDests());
    const DominatorTree dominators(function);
    for (const BasicBlock &block : function)
      numbers.insert({&block, numbers.size()});
    scopeOf(function.getName(), function.getSubprogram());
    for (const BasicBlock &block : function) {
      const DomTreeNode *node = dominators.getNode(&block);
      const BasicBlock *parent = node && node->getIDom() ? node->getIDom()->getBlock() : nullptr;
      blocks.push_back(describe(block, parent ? numbers[parent] : -1));
    }
    sourceFields = kraken::traceToSource(function, numbers);
  }

  // The rows of a table start with the function itself, and go on with the addresses of blocks.
  std::string finish(const Function &function, const GlobalVariable *edges,
                     const GlobalVariable *regions) {
    std::string text;
    raw_string_ostream(text) << json::Value(json::Array{cfgFormat, keyOf(function),
                                                        std::move(scopes), std::move(blocks),
                                                        blocksIn(edges, 2), blocksIn(regions, 1)});
    text.back() = ',';
    return text + sourceFields + ']';
  }

private:
  json::Array blocksIn(const GlobalVariable *table, unsigned stride) const {
    json::Array found;
    for (unsigned i = 0; table && i < table->getInitializer()->getNumOperands(); i += stride) {
      const auto *address =
          dyn_cast<BlockAddress>(table->getInitializer()->getOperand(i)->stripPointerCasts());
      found.push_back(address ? numbers.lookup(address->getBasicBlock()) : 0);
    }
    return found;
  }

  int64_t scopeOf(StringRef name, const DISubprogram *source) {
    const auto entry = scopeNumbers.insert({source, scopeNumbers.size()});
    if (entry.second)
      scopes.push_back(json::Array{kraken::textOf(demangle(name.str())),
                                   source ? kraken::pathOf(source) : "",
                                   source ? source->getLine() : 0});
    return entry.first->second;
  }

  // This lists where the code is, and then where each function around it was inlined.
  json::Array placesOf(const Instruction &instruction) {
    json::Array places;
    for (const DILocation *at = instruction.getDebugLoc().get(); at; at = at->getInlinedAt()) {
      const DISubprogram *source = at->getScope()->getSubprogram();
      const StringRef name = source->getLinkageName();
      // Lines of a file that is included within a function would pass for the function's file's.
      if (at->getLine() && at->getFilename() == source->getFilename())
        places.push_back(
            json::Array{scopeOf(name.empty() ? source->getName() : name, source), at->getLine()});
    }
    return places;
  }

  json::Array describe(const BasicBlock &block, int64_t dominator) {
    json::Array first;
    json::Array lines;
    json::Array next;
    json::Array calls;
    SetVector<const Function *> functions;
    for (const Instruction &instruction : block) {
      if (instruction.isDebugOrPseudoInst() || instruction.isLifetimeStartOrEnd())
        continue;
      for (const Value *operand : instruction.operands())
        findFunctions(operand, functions);
      if (first.empty())
        first = placesOf(instruction);
      for (json::Value &place : placesOf(instruction))
        if (!is_contained(lines, place))
          lines.push_back(std::move(place));
    }
    for (const BasicBlock *successor :
         SetVector<const BasicBlock *>(succ_begin(&block), succ_end(&block)))
      next.push_back(numbers[successor]);
    for (const Function *function : functions)
      calls.push_back(keyOf(*function));
    json::Array choice = choiceOf(*block.getTerminator());
    return json::Array{dominator,        std::move(next),  std::move(calls),
                       std::move(first), std::move(lines), std::move(choice)};
  }

  // This returns the place of the test that ends a block, if one does and the optimiser left it
  // one.
  json::Array choiceOf(const Instruction &last) {
    if (last.getNumSuccessors() < 2 || isa<InvokeInst>(last))
      return {};
    const auto *test = dyn_cast_or_null<CmpInst>(kraken::branchCondition(last));
    json::Array places = placesOf(last);
    return places.empty() && test ? placesOf(*test) : std::move(places);
  }

  DenseMap<const BasicBlock *, int64_t> numbers;
  DenseMap<const DISubprogram *, int64_t> scopeNumbers;
  json::Array scopes, blocks;
  std::string sourceFields;
};

thread_local std::map<const Function *, FunctionCfg> cfgs; // between the two steps

DenseMap<const Value *, GlobalVariable *> tablesIn(Module &module, StringRef section) {
  DenseMap<const Value *, GlobalVariable *> tables;
  for (GlobalVariable &table : module.globals())
    if (table.getSection() == section && table.hasInitializer() &&
        table.getInitializer()->getNumOperands())
      tables[table.getInitializer()->getOperand(0)->stripPointerCasts()] = &table;
  return tables;
}

// Distances need no relocation when the program is loaded.
Constant *distance(GlobalVariable *from, GlobalVariable *to) {
  Type *wide = Type::getInt64Ty(from->getContext());
  return to ? ConstantExpr::getSub(ConstantExpr::getPtrToInt(to, wide),
                                   ConstantExpr::getPtrToInt(from, wide))
            : ConstantInt::get(wide, 0);
}

} // namespace

void kraken::recordCfgs(Module &module) {
  cfgs.clear();
  for (Function &function : module)
    if (isInstrumentable(function) && function.hasName())
      cfgs.emplace(&function, FunctionCfg(function));
}

void kraken::storeCfgs(Module &module) {
  const auto edgeTables = tablesIn(module, "__sancov_pcs");
  const auto regionTables = tablesIn(module, "__kraken_region_pcs");
  Type *wide = Type::getInt64Ty(module.getContext());
  SmallVector<GlobalValue *, 0> grouped;
  SmallVector<GlobalValue *, 0> loose;
  for (Function &function : module) {
    GlobalVariable *edges = edgeTables.lookup(&function);
    GlobalVariable *regions = regionTables.lookup(&function);
    const auto cfg = cfgs.find(&function);
    if (cfg == cfgs.end() || !regions)
      continue;
    const std::string text = cfg->second.finish(function, edges, regions);
    Constant *body = ConstantDataArray::getString(module.getContext(), text, false);
    StructType *type = StructType::get(wide, wide, wide, body->getType());
    auto *record = new GlobalVariable(module, type, true, GlobalValue::PrivateLinkage, nullptr,
                                      "__kraken_outline");
    record->setInitializer(ConstantStruct::get(type, ConstantInt::get(wide, text.size()),
                                               distance(record, edges), distance(record, regions),
                                               body));
    record->setSection("__kraken_outline");
    record->setAlignment(Align(sizeof(uint64_t)));
    record->setComdat(regions->getComdat());
    (record->hasComdat() ? grouped : loose).push_back(record);
  }
  appendToCompilerUsed(module, grouped);
  appendToUsed(module, loose);
  cfgs.clear();
}
