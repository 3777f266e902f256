// This is Algorithm 2 of the paper: it chooses single-entry, single-exit regions, and flags each
// one's entry.
//
// A region needs a flag of its own, because clang prunes the edge counter of nearly every entry.
#include "passes.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/Analysis/PostDominators.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"

using namespace llvm;

namespace {

using Blocks = SetVector<BasicBlock *>;

// Fewer blocks than this cannot hold a branch.
constexpr size_t valuableBlockCount = 3;

bool hasCall(const BasicBlock *block) {
  return any_of(*block, [](const Instruction &instruction) {
    const auto *call = dyn_cast<CallBase>(&instruction);
    return call && !isa<IntrinsicInst>(call) && !call->isInlineAsm();
  });
}

// This finds the single-entry, single-exit regions of one function.
class RegionFinder {
public:
  explicit RegionFinder(Function &analysed)
      : function(analysed), dominators(analysed), postDominators(analysed) {}

  // The function's entry counts too; otherwise half of all functions would have no region.
  Blocks entries() const {
    Blocks kept;
    Blocks tried;
    kept.insert(&function.getEntryBlock());
    for (BasicBlock &block : function)
      for (BasicBlock *arm : arms(block))
        if (tried.insert(arm) && entersValuableRegion(arm))
          kept.insert(arm);
    return kept;
  }

private:
  // This returns where paths really part after `block`. They do not at an `if` without `else`, nor
  // at most loop tests.
  Blocks arms(BasicBlock &block) const {
    if (!dominators.isReachableFromEntry(&block) || isa<InvokeInst>(block.getTerminator()))
      return {};
    Blocks next(succ_begin(&block), succ_end(&block));
    if (next.size() < 2 || (next.size() == 2 && (postDominators.dominates(next[0], next[1]) ||
                                                 postDominators.dominates(next[1], next[0]))))
      return {};
    next.remove_if([&](BasicBlock *arm) { return postDominators.dominates(arm, &block); });
    return next;
  }

  // Each later exit gives a larger region, so the largest is valuable as soon as any one is.
  bool entersValuableRegion(BasicBlock *entry) const {
    const DomTreeNode *node = postDominators.getNode(entry);
    for (const DomTreeNode *exit = node ? node->getIDom() : nullptr; exit; exit = exit->getIDom()) {
      const Blocks region = between(entry, exit->getBlock());
      if (region.empty())
        return false;
      if (region.size() >= valuableBlockCount || any_of(region, hasCall))
        return true;
    }
    return false;
  }

  // This returns what `entry` reaches without passing `exit` (null for the function's end), or
  // nothing if there is another way in.
  Blocks between(BasicBlock *entry, const BasicBlock *exit) const {
    Blocks region;
    region.insert(entry);
    for (size_t i = 0; i < region.size(); i++)
      for (BasicBlock *next : successors(region[i]))
        if (next != exit && region.insert(next) && !dominators.dominates(entry, next))
          return {};
    return region;
  }

  Function &function;
  DominatorTree dominators;
  PostDominatorTree postDominators;
};

// A table shares its function's section group, so that the linker keeps or drops them together.
GlobalVariable *addTable(Function &function, Constant *contents, StringRef section, Align align) {
  Module &module = *function.getParent();
  auto *table = new GlobalVariable(module, contents->getType(), false, GlobalValue::PrivateLinkage,
                                   contents, section);
  table->setSection(section);
  table->setAlignment(align);
  if (!function.hasComdat() && !function.isInterposable()) {
    function.setComdat(module.getOrInsertComdat(function.getName()));
    function.getComdat()->setSelectionKind(Comdat::NoDeduplicate);
  }
  table->setComdat(function.getComdat());
  return table;
}

BasicBlock::iterator afterAllocas(BasicBlock *block) {
  auto position = block->getFirstInsertionPt();
  while (isa<AllocaInst>(*position))
    ++position;
  return position;
}

} // namespace

void kraken::markRegions(Module &module) {
  SmallVector<GlobalValue *, 0> grouped;
  SmallVector<GlobalValue *, 0> loose;
  Type *pointer = pointerType(module.getContext());
  for (Function &function : module) {
    if (!isInstrumentable(function) || !function.hasName())
      continue;
    const Blocks entries = RegionFinder(function).entries();
    ArrayType *flagsType = ArrayType::get(Type::getInt8Ty(module.getContext()), entries.size());
    GlobalVariable *flags =
        addTable(function, Constant::getNullValue(flagsType), "__kraken_regions", Align(1));

    SmallVector<Constant *, 0> addresses;
    for (BasicBlock *entry : entries) {
      IRBuilder<> builder(&*afterAllocas(entry));
      Value *flag = builder.CreateConstInBoundsGEP2_64(flagsType, flags, 0, addresses.size());
      hideFromSanitizers(builder.CreateStore(builder.getInt8(1), flag));
      Constant *address =
          entry->isEntryBlock() ? &function : static_cast<Constant *>(BlockAddress::get(entry));
      addresses.push_back(ConstantExpr::getPointerCast(address, pointer));
    }
    Constant *rows = ConstantArray::get(ArrayType::get(pointer, addresses.size()), addresses);
    GlobalVariable *table = addTable(function, rows, "__kraken_region_pcs", Align(sizeof(void *)));
    (function.hasComdat() ? grouped : loose).append({flags, table});
  }
  appendToCompilerUsed(module, grouped);
  appendToUsed(module, loose);
}
