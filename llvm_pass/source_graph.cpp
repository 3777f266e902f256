// This file records a unit's functions, blocks, lines and tests before they are optimised, and
// stores the record in the object file.
#include "source_graph.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/Analysis/PostDominators.h"
#include "llvm/Demangle/Demangle.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MD5.h"
#include "llvm/Transforms/Utils/AddDiscriminators.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"

#include <vector>

using namespace llvm;
using kraken::none;

namespace {

constexpr int64_t unitFormat = 1;
constexpr uint64_t unitMagic = 0x1a0a4352534b4b89; // kraken_server/toolchain/archives.py seeks it

// These are the values of the enumerations of the same names in kraken_server/coverage/units.py.
enum BlockFlag : uint8_t { Crashes = 1, IsEmpty = 2, AlwaysGoesOn = 4 };
enum TestFlag : uint8_t { HasConstant = 1, OfPointers = 2 };
enum Linkage : uint8_t { Private, Hidden, Exported };
enum Relation : uint8_t { Equal, Unequal, Less, AtMost, Greater, AtLeast, Switch, Other };

// This is what must be remembered from before the optimiser until after it.
struct Remembered {
  std::string json;
  uint64_t id = 0;
  std::vector<kraken::SourceBlock> blocks;
  DenseMap<std::pair<const DISubprogram *, uint64_t>, int64_t> places;
  StringMap<int64_t> entries;
};

thread_local Remembered remembered;

// Discriminators tell apart the blocks that share a line of a file, even within a macro.
std::pair<const DISubprogram *, uint64_t> placeKey(const DILocation &location) {
  const uint64_t inFile = uint64_t{location.getLine()} << 32 | location.getBaseDiscriminator();
  return {location.getScope()->getSubprogram(), inFile ^ hash_value(location.getFilename())};
}

// A file is named by its path and, after a null, by its checksum if the compiler gave one.
std::string fileNameOf(const DIScope &scope, const DISubprogram &source) {
  std::string path = kraken::pathOf(&scope);
  if (scope.getFile() && scope.getFile()->getChecksum())
    return path + '\0' + scope.getFile()->getChecksum()->Value.str();
  if (!source.getUnit() || sys::fs::exists(path))
    return path;
  // Bison and flex write `#line` with a path that starts from the file that they generate.
  SmallString<256> beside(sys::path::parent_path(kraken::pathOf(source.getUnit())));
  sys::path::append(beside, sys::path::filename(path));
  return sys::fs::exists(beside) ? kraken::textOf(beside) : path;
}

// A function without debug information, where others have it, is one that the compiler has made.
bool isTheSystems(const Function &function) {
  const DISubprogram *source = function.getSubprogram();
  return source ? kraken::isInSystemHeader(*source)
                : function.getParent()->getNamedMetadata("llvm.dbg.cu") != nullptr;
}

bool isUsersOwn(const Function &function) {
  const bool isOnlyInlined = function.hasAvailableExternallyLinkage();
  return (isOnlyInlined || kraken::isInstrumentable(function)) && function.hasName() &&
         !isTheSystems(function);
}

StringRef calleeName(const Instruction &instruction) {
  const auto *call = dyn_cast<CallBase>(&instruction);
  return call ? call->getCalledOperand()->stripPointerCasts()->getName() : "";
}

bool crashes(const Instruction &instruction) {
  if (const auto *store = dyn_cast<StoreInst>(&instruction))
    return isa<ConstantPointerNull>(store->getPointerOperand());
  const StringRef name = calleeName(instruction);
  return name == "abort" || name == "__assert_fail" || name == "llvm.trap" ||
         name == "_ZSt9terminatev" || name == "__clang_call_terminate";
}

Relation relationOf(CmpInst::Predicate predicate) {
  if (!CmpInst::isIntPredicate(predicate))
    return Other;
  if (ICmpInst::isEquality(predicate))
    return predicate == CmpInst::ICMP_EQ ? Equal : Unequal;
  if (ICmpInst::isLT(predicate) || ICmpInst::isLE(predicate))
    return ICmpInst::isLT(predicate) ? Less : AtMost;
  return ICmpInst::isGT(predicate) ? Greater : AtLeast;
}

// This finds the functions, and the variables that may hold functions, that an operand names.
void findUsed(const Value *value, SetVector<const GlobalValue *> &found) {
  if (const auto *function = dyn_cast<Function>(value)) {
    if (!function->isIntrinsic())
      found.insert(function);
  } else if (const auto *global = dyn_cast<GlobalVariable>(value)) {
    if (kraken::mayLeadToCode(*global))
      found.insert(global);
  } else if (isa<ConstantExpr>(value) || isa<GlobalAlias>(value)) {
    for (const Value *part : cast<Constant>(value)->operands())
      findUsed(part, found);
  }
}

// This adds one of the user's functions to the unit's record.
class FunctionRecorder {
public:
  FunctionRecorder(kraken::Unit &record, Function &recorded)
      : unit(record), function(recorded), flows(record, recorded), dominators(recorded),
        postDominators(recorded), index(static_cast<int64_t>(record.functions.size())),
        first(static_cast<int64_t>(remembered.blocks.size())) {}

  void record() {
    for (const BasicBlock &block : function)
      if (dominators.isReachableFromEntry(&block)) {
        numbers[&block] = static_cast<int64_t>(remembered.blocks.size());
        remembered.blocks.emplace_back();
      }
    findWrittenBlocks();
    for (const BasicBlock &block : function)
      if (numbers.count(&block))
        addBlock(block);
    for (const auto &edge : emptyBlocks)
      unit.blocks.add({index, edge.first, edge.second, IsEmpty | AlwaysGoesOn});
    addHeading();
  }

private:
  void addHeading() {
    const DISubprogram *source = function.getSubprogram();
    json::Array parameters;
    for (const Argument &parameter : function.args())
      parameters.push_back(kraken::textOf(parameter.getName()));
    const std::string file = source ? fileNameOf(*source, *source) : "";
    const std::string name = kraken::textOf(demangle(function.getName().str()));
    const Linkage outer = function.hasHiddenVisibility() ? Hidden : Exported;
    const int linkage = function.hasExternalLinkage() ? outer : Private;
    unit.functions.push_back(json::Array{unit.symbolOf(function), name, unit.files.numberOf(file),
                                         source ? source->getLine() : 0, first,
                                         static_cast<int64_t>(remembered.blocks.size()) - first,
                                         linkage, std::move(parameters)});
    remembered.entries[function.getName()] = first;
    if (source && source->getLine() && !source->isArtificial())
      unit.lines.add({first, index, source->getLine()});
    for (const auto &part : parts) {
      const DILocation &start = *part.second.start;
      const std::string other = fileNameOf(*start.getScope(), *source);
      const std::string symbol = (Twine(":") + name + " in " + other).str();
      unit.functions.push_back(json::Array{unit.symbols.numberOf(symbol), name,
                                           unit.files.numberOf(other), start.getLine(), first, 0,
                                           static_cast<int>(Private), json::Array()});
    }
  }

  // The other blocks only clean up as an exception passes, or report a sanitizer's finding.
  void findWrittenBlocks() {
    SmallVector<const BasicBlock *, 16> waiting{&function.getEntryBlock()};
    for (const Instruction &instruction : instructions(function))
      if (calleeName(instruction) == "__cxa_begin_catch")
        waiting.push_back(instruction.getParent());
    while (!waiting.empty()) {
      const BasicBlock *block = waiting.pop_back_val();
      if (!block->isLandingPad() && !kraken::isSanitizerReport(*block) &&
          written.insert(block).second)
        waiting.append(succ_begin(block), succ_end(block));
    }
  }

  int64_t numberOf(const DomTreeNode *node) const {
    const auto found =
        numbers.find(node && node->getIDom() ? node->getIDom()->getBlock() : nullptr);
    return found == numbers.end() ? none : found->second;
  }

  void addBlock(const BasicBlock &block) {
    const int64_t number = numbers[&block];
    const bool isWritten = written.count(&block);
    bool calls = false, doesCrash = false, stores = false;
    SmallSetVector<std::pair<int64_t, unsigned>, 8> lines; // each with its entry in `functions`
    int64_t home = index;
    for (const Instruction &instruction : block) {
      if (instruction.isDebugOrPseudoInst() || instruction.isLifetimeStartOrEnd())
        continue;
      if (const DILocation *location = notePlace(instruction, number)) {
        home = partWith(*location);
        lines.insert({home, location->getLine()});
      }
      if (!isWritten || instruction.getMetadata("nosanitize"))
        continue;
      calls |= isa<CallBase>(instruction) && !isa<IntrinsicInst>(instruction);
      stores |= isa<StoreInst>(instruction);
      doesCrash |= crashes(instruction);
      addUses(instruction, number);
      flows.add(instruction, number);
    }
    for (const auto &line : lines)
      if (isWritten)
        unit.lines.add({number, line.first, line.second});
    if (home != index && number != first)
      unit.movedBlocks.add({number, home});

    SmallSetVector<const BasicBlock *, 4> next;
    for (const BasicBlock *successor : successors(&block))
      if (written.count(successor) || !isWritten)
        next.insert(successor);
    if (next.size() < 2 || !isWritten || !addTest(*block.getTerminator(), number))
      for (const BasicBlock *successor : next)
        unit.successors.add({number, numbers[successor]});
    const int64_t dominator = numberOf(dominators.getNode(&block));
    remembered.blocks[number].dominator = dominator;
    remembered.blocks[number].onlyTests = !calls && !stores;
    unit.blocks.add({index, dominator,
                     next.size() == 1 ? numbers[next[0]] : numberOf(postDominators.getNode(&block)),
                     (doesCrash ? Crashes : 0) | (next.size() == 1 && !calls ? AlwaysGoesOn : 0)});
  }

  // This returns the instruction's place, or null if a reader would see none.
  const DILocation *notePlace(const Instruction &instruction, int64_t number) {
    const DILocation *location = instruction.getDebugLoc().get();
    const DISubprogram *source = function.getSubprogram();
    if (!location || !location->getLine() || !source)
      return nullptr;
    // Most intrinsics get no discriminator.
    if (!isa<IntrinsicInst>(instruction) || isa<MemIntrinsic>(instruction))
      remembered.places.insert({placeKey(*location), number});
    return source->isArtificial() ? nullptr : location;
  }

  // `#line` or `#include` can put part of a function in another file. Each such part gets an entry
  // of its own in `functions`, with no blocks. This returns the entry for a place.
  int64_t partWith(const DILocation &location) {
    if (location.getFilename() == function.getSubprogram()->getFilename())
      return index;
    const Part added{index + 1 + static_cast<int64_t>(parts.size()), &location};
    return parts.insert({location.getFilename(), added}).first->second.index;
  }

  // A function that is passed on together with a string, as in define("name", f), gets that name.
  void addUses(const Instruction &instruction, int64_t number) {
    SetVector<const GlobalValue *> used;
    for (const Value *operand : instruction.operands())
      if (isa<Constant>(operand))
        findUsed(operand, used);
    const auto *call = dyn_cast<CallBase>(&instruction);
    const Value *callee = call ? call->getCalledOperand()->stripPointerCastsAndAliases() : nullptr;
    for (const GlobalValue *each : used) {
      int64_t name = none;
      for (unsigned i = 0; call && each != callee && name == none && i < call->arg_size(); i++)
        name = isa<Function>(each) ? kraken::textAt(unit, call->getArgOperand(i)) : none;
      unit.uses.add({number, unit.symbolOf(*each), each == callee, name});
    }
  }

  // Each outcome of a test gets a block of its own, so that it can be taken or not.
  int64_t armTo(const BasicBlock *target, int64_t test) {
    const auto known = arms.find({test, target});
    if (known != arms.end())
      return known->second;
    int64_t arm = numbers[target];
    if (!target->getUniquePredecessor()) {
      emptyBlocks.emplace_back(test, arm);
      unit.successors.add({static_cast<int64_t>(remembered.blocks.size()), arm});
      arm = static_cast<int64_t>(remembered.blocks.size());
      remembered.blocks.emplace_back();
      remembered.blocks.back().dominator = test;
    }
    unit.successors.add({test, arm});
    return arms[{test, target}] = arm;
  }

  // This returns false if the user did not write the test, as when it chooses a way out of a scope.
  bool addTest(const Instruction &last, int64_t number) {
    if (!last.getDebugLoc() || last.getMetadata("nosanitize"))
      return false;
    if (const Value *tested = kraken::branchCondition(last)) {
      addBranch(last, kraken::conditionOf(tested), number);
      return true;
    }
    const auto *choice = dyn_cast<SwitchInst>(&last);
    if (!choice || kraken::hasPrefix(choice->getCondition()->getName(), "cleanup.dest"))
      return false;
    for (const auto &each : choice->cases()) {
      int64_t value = 0;
      kraken::isConstant(each.getCaseValue(), value);
      const int64_t arm = armTo(each.getCaseSuccessor(), number);
      remembered.blocks[number].cases.emplace_back(value, arm);
      unit.cases.add({number, value, arm});
    }
    const int64_t otherwise = armTo(choice->getDefaultDest(), number);
    remembered.blocks[number].ifFalse = otherwise;
    unit.tests.add({number, last.getDebugLoc().getLine(), last.getDebugLoc().getCol(), Switch, 0, 0,
                    flows.watch({choice->getCondition()}, number), none, none, none, otherwise});
    return true;
  }

  void addBranch(const Instruction &last, const kraken::Condition &condition, int64_t number) {
    const int64_t ifTrue = armTo(last.getSuccessor(condition.isNegated), number);
    const int64_t ifFalse = armTo(last.getSuccessor(!condition.isNegated), number);
    kraken::SourceBlock &block = remembered.blocks[number];
    block.ifTrue = ifTrue;
    block.ifFalse = ifFalse;
    block.predicate = condition.predicate;
    block.hasConstant = !condition.right || kraken::isConstant(condition.right, block.constant);

    int64_t callee = none, text = none, length = INT64_MAX;
    const auto *conversion = dyn_cast<CastInst>(condition.left);
    if (const auto *call =
            dyn_cast<CallBase>(conversion ? conversion->getOperand(0) : condition.left)) {
      if (const auto *named = dyn_cast<Function>(call->getCalledOperand()->stripPointerCasts()))
        callee = unit.symbolOf(*named);
      const bool hasLength = calleeName(*call).contains("cmp") && call->arg_size() == 3 &&
                             kraken::isConstant(call->getArgOperand(2), length);
      for (unsigned i = 0; text == none && i < call->arg_size(); i++)
        text = kraken::textAt(unit, call->getArgOperand(i), hasLength ? length : StringRef::npos);
    }
    const bool hasOrigin = condition.origin && condition.origin->getDebugLoc() &&
                           condition.origin->getDebugLoc().getLine();
    const DebugLoc &place = (hasOrigin ? *condition.origin : last).getDebugLoc();
    // A loop's `a && b` is tested after `b` has been worked out in a block of its own.
    const auto from = numbers.find(condition.origin ? condition.origin->getParent() : nullptr);
    const Value *operands[] = {condition.left, condition.right};
    const int64_t subject = flows.watch({operands, block.hasConstant ? 1U : 2U},
                                        from == numbers.end() ? number : from->second);
    const int flags = (block.hasConstant ? HasConstant : 0) |
                      (condition.left->getType()->isPointerTy() ? OfPointers : 0);
    unit.tests.add({number, place.getLine(), place.getCol(), relationOf(condition.predicate), flags,
                    block.constant, subject, callee, text, ifTrue, ifFalse});
  }

  struct Part {
    int64_t index;
    const DILocation *start;
  };

  kraken::Unit &unit;
  Function &function;
  MapVector<StringRef, Part> parts; // by file
  kraken::FlowRecorder flows;
  DominatorTree dominators;
  PostDominatorTree postDominators;
  int64_t index, first;
  DenseMap<const BasicBlock *, int64_t> numbers;
  DenseSet<const BasicBlock *> written;
  DenseMap<std::pair<int64_t, const BasicBlock *>, int64_t> arms;
  SmallVector<std::pair<int64_t, int64_t>, 0> emptyBlocks; // each one's test and its target
};

// A mangled name that is not the C++ library's may be defined in another of the user's units.
bool mayBeUsers(StringRef name) {
  return name.consume_front("_Z") && !name.contains("__gnu_cxx") &&
         !StringRef("SndT").contains(name.ltrim("NK").take_front());
}

// The other functions are not measured, but they may lead back to the user's, as std::sort() does.
// Most of the C++ library's do not, and they are left out to keep the record small.
void recordLinks(kraken::Unit &unit, const Module &module,
                 const DenseSet<const GlobalValue *> &own) {
  DenseMap<const GlobalValue *, SmallVector<const Function *, 2>> users;
  SetVector<const GlobalValue *> leading;
  for (const Function &function : module) {
    SetVector<const GlobalValue *> used;
    if (!own.count(&function))
      for (const Instruction &instruction : instructions(function))
        for (const Value *operand : instruction.operands())
          findUsed(operand, used);
    for (const GlobalValue *each : used) {
      users[each].push_back(&function);
      const bool isUnknown =
          each->isDeclaration() ? mayBeUsers(each->getName()) : isa<GlobalVariable>(each);
      if (own.count(each) || isUnknown || !isTheSystems(function))
        leading.insert(each);
    }
  }
  for (size_t i = 0; i < leading.size(); i++)
    for (const Function *user : users.lookup(leading[i])) {
      unit.members.add({unit.symbolOf(*user), unit.symbolOf(*leading[i]), none, false});
      leading.insert(user);
    }
}

std::string toJson(kraken::Unit &unit, int64_t excluded) {
  std::string text;
  raw_string_ostream out(text);
  out << "{\"format\":" << unitFormat << ",\"excluded\":" << excluded
      << ",\"files\":" << json::Value(unit.files.take())
      << ",\"symbols\":" << json::Value(unit.symbols.take())
      << ",\"texts\":" << json::Value(unit.texts.take())
      << ",\"functions\":" << json::Value(std::move(unit.functions));
  const std::pair<const char *, const kraken::Rows *> tables[] = {
      {"aliases", &unit.aliases},
      {"blocks", &unit.blocks},
      {"lines", &unit.lines},
      {"successors", &unit.successors},
      {"uses", &unit.uses},
      {"members", &unit.members},
      {"tests", &unit.tests},
      {"cases", &unit.cases},
      {"flows", &unit.flows},
      {"indirect_calls", &unit.indirectCalls},
      {"moved_blocks", &unit.movedBlocks}};
  for (const auto &table : tables)
    table.second->write(out << ",\"" << table.first << "\":");
  out << '}';
  return out.str();
}

} // namespace

// These are the folders of `is_system_file` in kraken_server/coverage/sources.py.
bool kraken::isInSystemHeader(const DISubprogram &source) {
  SmallString<256> path(pathOf(&source));
  sys::path::remove_dots(path, true);
  return hasPrefix(path, "/usr/include/") || hasPrefix(path, "/usr/lib/");
}

void kraken::recordSourceGraph(Module &module) {
  remembered = Remembered();
  Unit unit;
  DenseSet<const GlobalValue *> own;
  int64_t excluded = 0;
  FunctionAnalysisManager unused;
  for (Function &function : module) {
    if (!function.isDeclaration() && isUsersOwn(function)) {
      AddDiscriminatorsPass().run(function, unused); // Some versions of clang do this only later.
      FunctionRecorder(unit, function).record();
      own.insert(&function);
    } else if (!function.isDeclaration() && !isTheSystems(function)) {
      excluded += function.hasFnAttribute(Attribute::NoSanitizeCoverage);
    }
  }
  recordLinks(unit, module, own);
  for (const GlobalVariable &global : module.globals())
    recordGlobal(unit, global);
  for (const GlobalAlias &alias : module.aliases())
    if (const auto *target = dyn_cast<Function>(alias.stripPointerCastsAndAliases()))
      unit.aliases.add({unit.symbolOf(alias), unit.symbolOf(*target)});
  remembered.json = toJson(unit, excluded);
  remembered.id = MD5Hash(remembered.json);
}

void kraken::storeSourceGraph(Module &module) {
  Type *wide = Type::getInt64Ty(module.getContext());
  Constant *record = ConstantStruct::getAnon(
      {ConstantInt::get(wide, unitMagic), ConstantInt::get(wide, remembered.id),
       ConstantInt::get(wide, remembered.json.size()),
       ConstantDataArray::getString(module.getContext(), remembered.json, false)});
  auto *global = new GlobalVariable(module, record->getType(), true, GlobalValue::PrivateLinkage,
                                    record, "__kraken_units");
  global->setSection("__kraken_units");
  global->setAlignment(Align(sizeof(uint64_t)));
  appendToUsed(module, {global});
  remembered = Remembered();
}

int64_t kraken::sourceBlockAt(const DILocation &location) {
  const auto found = remembered.places.find(placeKey(location));
  return found == remembered.places.end() ? none : found->second;
}

const kraken::SourceBlock &kraken::sourceBlock(int64_t number) { return remembered.blocks[number]; }

int64_t kraken::sourceEntryOf(const Function &function) {
  const auto found = remembered.entries.find(function.getName());
  return found == remembered.entries.end() ? none : found->second;
}

uint64_t kraken::unitId() { return remembered.id; }
