// This file ties optimised code, which has the counters, back to the source graph.
//
// An instruction's location names the source block that it came from. A block such as `return -1;`
// often leaves no instruction, so the outcomes of each branch are matched with the source's too.
#include "source_graph.h"

#include "llvm/IR/Dominators.h"
#include "llvm/IR/IntrinsicInst.h"

using namespace llvm;
using kraken::none;
using kraken::sourceBlock;

namespace {

constexpr unsigned longestChain = 64; // of tests that the optimiser has made into one switch
constexpr unsigned farthestLook = 3;  // in blocks, for an instruction that has a location

bool hasOwnPlace(const Instruction &instruction) {
  return instruction.getDebugLoc() && !instruction.isDebugOrPseudoInst() &&
         !instruction.isLifetimeStartOrEnd() && !isa<PHINode>(instruction) &&
         !isa<AssumeInst>(instruction);
}

// This is true of the block that splitting an edge makes, which has the location of its test.
bool onlyJumps(const BasicBlock &block) {
  return block.getSingleSuccessor() && none_of(block, [](const Instruction &instruction) {
           return hasOwnPlace(instruction) && !instruction.isTerminator();
         });
}

bool isPartOfCheck(const BasicBlock &block) {
  const BasicBlock *before = block.getSinglePredecessor();
  return kraken::isSanitizerReport(block) ||
         (before && onlyJumps(block) && any_of(successors(before), [](const BasicBlock *other) {
            return kraken::isSanitizerReport(*other);
          }));
}

// These are the values of `EdgeKind` in kraken_server/coverage/cfg.py.
enum EdgeKind : uint8_t { OwnEdge, SanitizerEdge, SystemEdge };

EdgeKind kindOfEdgeInto(const BasicBlock &block) {
  const BasicBlock *before = block.getUniquePredecessor();
  const DILocation *test = before ? before->getTerminator()->getDebugLoc().get() : nullptr;
  if (isPartOfCheck(block))
    return SanitizerEdge;
  return test && kraken::isInSystemHeader(*test->getScope()->getSubprogram()) ? SystemEdge
                                                                              : OwnEdge;
}

bool isBehind(int64_t block, int64_t arm) {
  while (block != none && block != arm)
    block = sourceBlock(block).dominator;
  return block == arm;
}

// This returns the first source block that runs from here on, in the same inlined call as `test`.
int64_t nextSourceBlock(const BasicBlock *block, const DILocation &test) {
  for (unsigned i = 0; block && i < farthestLook; i++, block = block->getSingleSuccessor()) {
    for (const Instruction &instruction : *block) {
      const bool counts = hasOwnPlace(instruction) && !onlyJumps(*block);
      const DILocation *at = counts ? instruction.getDebugLoc().get() : nullptr;
      while (at && at->getInlinedAt() != test.getInlinedAt())
        at = at->getInlinedAt();
      const int64_t found = at ? kraken::sourceBlockAt(*at) : none;
      if (found != none && !isBehind(kraken::sourceBlockAt(test), found))
        return found;
    }
  }
  return none;
}

// This returns which successor of a branch is the source's true outcome, or `none` if unsure.
int64_t trueSuccessor(const Instruction &branch, int64_t test) {
  const kraken::SourceBlock &source = sourceBlock(test);
  for (unsigned i = 0; i < 2; i++) {
    const int64_t next = nextSourceBlock(branch.getSuccessor(i), *branch.getDebugLoc());
    if (next != none && (isBehind(next, source.ifTrue) || isBehind(next, source.ifFalse)))
      return isBehind(next, source.ifTrue) ? i : 1 - i;
  }
  const kraken::Condition now = kraken::conditionOf(kraken::branchCondition(branch));
  const DILocation *at = now.origin ? now.origin->getDebugLoc().get() : nullptr;
  if (!at || kraken::sourceBlockAt(*at) != test || !now.right ||
      !CmpInst::isIntPredicate(now.predicate) || !CmpInst::isIntPredicate(source.predicate))
    return none;
  int64_t constant = 0;
  const bool hasConstant = kraken::isConstant(now.right, constant);
  if (ICmpInst::isEquality(now.predicate) && ICmpInst::isEquality(source.predicate) &&
      hasConstant == source.hasConstant && constant == source.constant)
    return (now.predicate != source.predicate) != now.isNegated;
  return none;
}

// This returns the source block that a value leads to from a switch, or from a chain of `==`.
int64_t armFor(int64_t test, int64_t value, unsigned width) {
  const auto isSame = [&](int64_t other) {
    return !(static_cast<uint64_t>(value ^ other) << (64 - std::min(width, 64U)));
  };
  for (unsigned i = 0; i < longestChain && (!i || sourceBlock(test).onlyTests); i++) {
    const kraken::SourceBlock &source = sourceBlock(test);
    for (const auto &each : source.cases)
      if (isSame(each.first))
        return each.second;
    if (!source.hasConstant || !ICmpInst::isEquality(source.predicate))
      break;
    const bool isEqual = isSame(source.constant);
    test = isEqual == (source.predicate == CmpInst::ICMP_EQ) ? source.ifTrue : source.ifFalse;
    if (isEqual)
      return test;
  }
  return none;
}

// This collects the rows for one optimised function.
class SourceTracer {
public:
  explicit SourceTracer(const DenseMap<const BasicBlock *, int64_t> &blocks) : numbers(blocks) {}

  void addOutcomes(const Instruction &last) {
    const int64_t test = last.getDebugLoc() ? kraken::sourceBlockAt(*last.getDebugLoc()) : none;
    if (test == none || sourceBlock(test).ifFalse == none ||
        any_of(successors(&last), [](auto *next) { return kraken::isSanitizerReport(*next); }))
      return;
    if (const auto *choice = dyn_cast<SwitchInst>(&last)) {
      addCases(*choice, test);
    } else if (kraken::branchCondition(last)) {
      const kraken::SourceBlock &source = sourceBlock(test);
      const bool isPair = source.ifTrue != none;
      const int64_t side = isPair ? trueSuccessor(last, test) : none;
      if (side != none) {
        prove(last.getSuccessor(side), source.ifTrue);
        prove(last.getSuccessor(1 - side), source.ifFalse);
      } else if (!isPair) {
        addOneCase(last, test);
      }
      const auto arm = [&](unsigned i) {
        return isPair ? numbers.lookup(last.getSuccessor(i)) : none;
      };
      branches.add({test, arm(0), arm(1)});
    }
  }

  void addInstructions(const BasicBlock &block) {
    for (const Instruction &instruction : block)
      if (hasOwnPlace(instruction))
        for (const DILocation *at = instruction.getDebugLoc().get(); at; at = at->getInlinedAt())
          prove(&block, kraken::sourceBlockAt(*at));
  }

  void prove(const BasicBlock *block, int64_t source) {
    if (source != none && known.insert({block, source}).second)
      proofs.add({numbers.lookup(block), source});
  }

  kraken::Rows proofs, branches;

private:
  void addCases(const SwitchInst &choice, int64_t test) {
    // Cases that share a block cannot be told apart, so the block stands for them all.
    for (const auto &each : choice.cases()) {
      int64_t value = 0;
      if (kraken::isConstant(each.getCaseValue(), value))
        prove(each.getCaseSuccessor(), armFor(test, value, each.getCaseValue()->getBitWidth()));
    }
    if (!sourceBlock(test).cases.empty())
      prove(choice.getDefaultDest(), sourceBlock(test).ifFalse);
    branches.add({test, none, none});
  }

  // A switch with one case has become a comparison.
  void addOneCase(const Instruction &last, int64_t test) {
    const kraken::Condition now = kraken::conditionOf(kraken::branchCondition(last));
    int64_t value = 0;
    if (!now.right || !ICmpInst::isEquality(now.predicate) || !kraken::isConstant(now.right, value))
      return;
    const unsigned equal = (now.predicate == CmpInst::ICMP_NE) != now.isNegated;
    const int64_t arm = armFor(test, value, now.right->getType()->getScalarSizeInBits() ?: 64);
    prove(last.getSuccessor(equal), arm);
    if (arm != none && sourceBlock(test).cases.size() == 1)
      prove(last.getSuccessor(1 - equal), sourceBlock(test).ifFalse);
  }

  const DenseMap<const BasicBlock *, int64_t> &numbers;
  DenseSet<std::pair<const BasicBlock *, int64_t>> known;
};

} // namespace

std::string kraken::traceToSource(const Function &function,
                                  const DenseMap<const BasicBlock *, int64_t> &numbers) {
  const DominatorTree dominators(const_cast<Function &>(function));
  SourceTracer tracer(numbers);
  Rows links;
  // A block's first proof says where it is in the source, so the order matters.
  tracer.prove(&function.getEntryBlock(), sourceEntryOf(function));
  for (const BasicBlock &block : function)
    tracer.addOutcomes(*block.getTerminator());
  for (const BasicBlock &block : function) {
    tracer.addInstructions(block);
    const DomTreeNode *node = dominators.getNode(&block);
    const BasicBlock *next = block.getUniqueSuccessor();
    links.add({node && node->getIDom() ? numbers.lookup(node->getIDom()->getBlock()) : none,
               next ? numbers.lookup(next) : none, kindOfEdgeInto(block)});
  }
  std::string text;
  raw_string_ostream out(text);
  links.write(out << unitId() << ',');
  tracer.proofs.write(out << ',');
  tracer.branches.write(out << ',');
  return out.str();
}
