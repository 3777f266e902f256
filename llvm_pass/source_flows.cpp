// This file records where values come from, so that a report can tell a branch that depends on the
// input from one that depends on a flag. It runs before optimisation, when each variable is still
// in memory. All objects of a struct share one holder for each field.
#include "source_graph.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/GetElementPtrTypeIterator.h"
#include "llvm/IR/IntrinsicInst.h"

using namespace llvm;
using kraken::Holder;
using kraken::none;

namespace {

// These are the values of `Origin` and `Passage` in kraken_server/coverage/units.py.
enum Origin : int8_t { FromConstant = -1, FromUnknown = -2, FromMixing = -3, FromAddress = -4 };
enum Passage : uint8_t { Copied, Changed, ReadThrough };

// Position 0 of a function is its result, and its parameters follow.
constexpr int64_t ownAddress = -1, firstVariable = 256;
constexpr unsigned deepestExpression = 12;
constexpr size_t longestText = 64;
constexpr uint64_t leastHashFactor = 17; // Smaller factors are the bases of numerals.
constexpr Holder unknownHolder = {FromUnknown, 0};

// The result of each of these depends only on the bytes that it is given.
bool onlyReadsBytes(StringRef name) {
  name.consume_front("__isoc23_");
  const StringRef names[] = {"strcmp", "strncmp", "strcasecmp", "strncasecmp", "memcmp",
                             "strlen", "strchr",  "strrchr",    "strstr",      "atoi",
                             "atol",   "strtol",  "strtoul"};
  return is_contained(names, name);
}

Holder fieldOf(kraken::Unit &unit, const StructType *type, int64_t index) {
  if (!type->hasName() || kraken::hasPrefix(type->getName(), "union."))
    return unknownHolder;
  // Anonymous structs are numbered anew in each unit.
  const char *prefix = type->getName().contains(".anon") ? ":%" : "%";
  return {unit.symbols.numberOf(prefix + type->getName().str()), index};
}

// The class of a virtual call is not known, so methods are matched by their slot and their shape.
Holder virtualSlot(kraken::Unit &unit, const FunctionType *type, int64_t slot) {
  std::string name = "%virtual";
  for (const Type *part : type->subtypes())
    name += " " + std::to_string(part->isIntegerTy() ? part->getIntegerBitWidth()
                                                     : part->isPointerTy() + 2 * part->isVoidTy());
  return {unit.symbols.numberOf(name), slot};
}

bool isOnlyLoadedAndStored(const Value &address) {
  return all_of(address.users(), [&](const User *user) {
    const auto *instruction = dyn_cast<Instruction>(user);
    if (!instruction)
      return false;
    if (const auto *store = dyn_cast<StoreInst>(user))
      return store->getValueOperand() != &address;
    return isa<LoadInst>(user) || instruction->isLifetimeStartOrEnd() ||
           instruction->getMetadata("nosanitize") ||
           (isa<BitCastInst>(user) && isOnlyLoadedAndStored(*user));
  });
}

// This finds a union through which a pointer is read as a number.
bool holdsPointer(const Value &object) {
  const auto *variable = dyn_cast<AllocaInst>(&object);
  const auto *type = variable ? dyn_cast<StructType>(variable->getAllocatedType()) : nullptr;
  return type && type->hasName() && kraken::hasPrefix(type->getName(), "union.") &&
         type->getNumElements() == 1 && type->getElementType(0)->isPointerTy();
}

bool holdsCode(const Constant *value) {
  return isa<Function>(value) || isa<GlobalAlias>(value) ||
         (isa<GlobalVariable>(value)
              ? cast<GlobalVariable>(value)->isDeclaration() ||
                    !isa<ConstantData>(cast<GlobalVariable>(value)->getInitializer())
              : !isa<BlockAddress>(value) && any_of(value->operands(), [](const Value *part) {
                  return holdsCode(cast<Constant>(part));
                }));
}

// This records the functions and the other tables in a part of a table.
void recordTable(kraken::Unit &unit, const GlobalVariable &table, const Constant *part) {
  const int64_t symbol = unit.symbolOf(table);
  const bool isVirtual = kraken::hasPrefix(table.getName(), "_ZTV");
  const auto *row = dyn_cast<ConstantStruct>(part);
  int64_t name = none, slot = none;
  for (unsigned i = 0; row && name == none && i < row->getNumOperands(); i++)
    name = kraken::textAt(unit, row->getOperand(i));
  const bool isWhole = !isa<ConstantAggregate>(part);
  for (unsigned i = 0; i < (isWhole ? 1 : part->getNumOperands()); i++) {
    const Value *item = (isWhole ? part : part->getOperand(i))->stripPointerCastsAndAliases();
    const auto *function = dyn_cast<Function>(item);
    slot += slot != none || function;
    if (function) {
      Holder to = row ? fieldOf(unit, row->getType(), i) : Holder{symbol, 0};
      to = isVirtual ? virtualSlot(unit, function->getFunctionType(), slot) : to;
      unit.members.add({symbol, unit.symbolOf(*function), name, !isVirtual});
      // In place of a block, the flow has the table, on whose use it depends.
      if (to.symbol >= 0)
        unit.flows.add({-2 - symbol, to.symbol, to.position, unit.symbolOf(*function), ownAddress,
                        Copied, -1});
    } else if (isa<ConstantAggregate>(item)) {
      recordTable(unit, table, cast<Constant>(item));
    } else if (const auto *other = dyn_cast<GlobalVariable>(item->stripInBoundsOffsets())) {
      if (kraken::mayLeadToCode(*other))
        unit.members.add({symbol, unit.symbolOf(*other), none, false});
    }
  }
}

} // namespace

bool kraken::isConstant(const Value *value, int64_t &number) {
  const auto *integer = dyn_cast<ConstantInt>(value);
  if (integer && integer->getBitWidth() <= 64)
    number = integer->getBitWidth() == 1 ? integer->isOne() : integer->getSExtValue();
  else if (isa<ConstantPointerNull>(value))
    number = 0;
  else
    return false;
  return true;
}

kraken::Condition kraken::conditionOf(const Value *value) {
  Condition found = {CmpInst::ICMP_NE, value, nullptr, dyn_cast<Instruction>(value), false};
  const auto inner = [&](const Value *operand, bool negates) {
    Condition condition = conditionOf(operand);
    condition.isNegated ^= negates;
    return condition;
  };
  int64_t number = 0;
  if (const auto *comparison = dyn_cast<CmpInst>(value)) {
    const bool isSwapped = isConstant(comparison->getOperand(0), number);
    found.predicate = isSwapped ? comparison->getSwappedPredicate() : comparison->getPredicate();
    found.left = comparison->getOperand(isSwapped);
    found.right = comparison->getOperand(!isSwapped);
    // likely(x) widens a truth value, passes it through llvm.expect, and compares that with 0.
    const Value *wide = found.left;
    while (isa<ZExtInst>(wide) || isa<SExtInst>(wide) ||
           (isa<IntrinsicInst>(wide) &&
            cast<IntrinsicInst>(wide)->getIntrinsicID() == Intrinsic::expect))
      wide = cast<Instruction>(wide)->getOperand(0);
    if (wide != found.left && wide->getType()->isIntegerTy(1) && comparison->isEquality() &&
        isConstant(found.right, number) && !number)
      return inner(wide, found.predicate == CmpInst::ICMP_EQ);
  } else if (const auto *operation = dyn_cast<BinaryOperator>(value)) {
    if (operation->getOpcode() == Instruction::Xor && isConstant(operation->getOperand(1), number))
      return inner(operation->getOperand(0), number);
  } else if (const auto *join = dyn_cast<PHINode>(value)) {
    // A loop's `a && b` joins a constant for `a` with the value of `b`.
    const auto isOpen = [](const Value *each) { return !isa<Constant>(each); };
    const Value *last = join->getIncomingValue(join->getNumIncomingValues() - 1);
    if (count_if(join->incoming_values(), isOpen) == 1 && isOpen(last) && !isa<PHINode>(last))
      return inner(last, false);
  }
  return found;
}

// The text is given in hexadecimal, since it need not be UTF-8.
int64_t kraken::textAt(Unit &unit, const Value *value, size_t length) {
  const auto *global = dyn_cast<GlobalVariable>(value->stripPointerCasts());
  const bool isFixed = global && global->isConstant() && global->hasInitializer();
  const auto *array = dyn_cast<ConstantDataArray>(isFixed ? global->getInitializer() : value);
  if (!array || !array->isString())
    return none;
  const StringRef whole = array->getAsString();
  const StringRef text = length < whole.size() ? whole.take_front(length) : whole.rtrim('\0');
  return text.empty() || text.size() > longestText ? none : unit.texts.numberOf(toHex(text));
}

bool kraken::mayLeadToCode(const GlobalVariable &global) {
  const StringRef name = global.getName();
  return global.hasName() && !hasPrefix(name, "llvm.") && !hasPrefix(name, "_ZTI") &&
         !hasPrefix(name, "__kraken") &&
         (global.isDeclaration() || !isa<ConstantData>(global.getInitializer()));
}

void kraken::recordGlobal(Unit &unit, const GlobalVariable &global) {
  if (!global.hasName() || global.isDeclaration())
    return;
  int64_t number = 0;
  if (isConstant(global.getInitializer(), number))
    unit.flows.add({none, unit.symbolOf(global), 0, FromConstant, number, Copied, -1});
  if (global.getValueType()->isSingleValueType() && !isOnlyLoadedAndStored(global))
    unit.flows.add({none, unit.symbolOf(global), 0, FromUnknown, 0, Copied, -1});
  // The fields of a table of structs have as many values as it has rows.
  const Type *type = global.getValueType();
  const auto *row = dyn_cast<StructType>(type->isArrayTy() ? type->getArrayElementType() : type);
  for (unsigned i = 0; row && mayLeadToCode(global) && i < row->getNumElements(); i++) {
    const Holder field = fieldOf(unit, row, i);
    const bool isOne =
        row == type && isConstant(global.getInitializer()->getAggregateElement(i), number);
    if (field.symbol >= 0 && (isOne || row != type))
      unit.flows.add(
          {none, field.symbol, i, isOne ? FromConstant : FromUnknown, number, Copied, -1});
  }
  if (mayLeadToCode(global) && holdsCode(global.getInitializer()))
    recordTable(unit, global, global.getInitializer());
}

// This is the part of a flow that has been followed so far, backwards from where it ends.
struct kraken::FlowRecorder::Way {
  Holder to;
  Passage passage = Copied;
  int64_t mask = -1; // the bits that arrive
  unsigned depth = 0;

  Way through(Passage step) const { return {to, std::max(passage, step), mask, depth}; }
};

kraken::FlowRecorder::FlowRecorder(Unit &record, const Function &function)
    : unit(record), self(record.symbolOf(function)), nextPosition(firstVariable) {}

void kraken::FlowRecorder::add(const Instruction &instruction, int64_t inBlock) {
  block = inBlock;
  if (const auto *store = dyn_cast<StoreInst>(&instruction)) {
    const Holder to = holderAt(store->getPointerOperand());
    if (to.symbol >= 0)
      trace(store->getValueOperand(), {to});
  } else if (const auto *call = dyn_cast<CallBase>(&instruction)) {
    addCall(*call);
  } else if (const auto *exit = dyn_cast<ReturnInst>(&instruction)) {
    if (exit->getReturnValue())
      trace(exit->getReturnValue(), {{self, 0}});
  } else if (const auto *field = dyn_cast<GetElementPtrInst>(&instruction)) {
    // Anything could be written through an address that is passed on.
    if (field->getResultElementType()->isSingleValueType() && !isOnlyLoadedAndStored(*field))
      emit({holderAt(field)}, unknownHolder);
  }
}

int64_t kraken::FlowRecorder::watch(ArrayRef<const Value *> values, int64_t inBlock) {
  block = inBlock;
  const Holder to = {self, nextPosition++};
  for (const Value *value : values)
    trace(value, {to});
  return to.position;
}

// This returns the holder that an address belongs to, or one without a symbol.
Holder kraken::FlowRecorder::holderAt(const Value *address) {
  if (const auto *conversion = dyn_cast<BitCastOperator>(address))
    return holderAt(conversion->getOperand(0));
  if (const auto *variable = dyn_cast<AllocaInst>(address)) {
    const auto entry = variables.insert({variable, none});
    if (entry.second && variable->getAllocatedType()->isSingleValueType() &&
        isOnlyLoadedAndStored(*variable))
      entry.first->second = nextPosition++;
    return entry.first->second == none ? unknownHolder : Holder{self, entry.first->second};
  }
  if (const auto *global = dyn_cast<GlobalVariable>(address)) {
    if (const auto *type = dyn_cast<StructType>(global->getValueType()))
      return fieldOf(unit, type, 0);
    const bool isSimple = global->hasName() && global->getValueType()->isSingleValueType();
    return isSimple ? Holder{unit.symbolOf(*global), 0} : unknownHolder;
  }
  Holder found = unknownHolder;
  if (const auto *path = dyn_cast<GEPOperator>(address))
    for (auto step = gep_type_begin(path); step != gep_type_end(path); ++step) {
      int64_t index = 0;
      const bool isField = step.isStruct() && isConstant(step.getOperand(), index);
      found = isField ? fieldOf(unit, step.getStructType(), index) : unknownHolder;
    }
  return found;
}

void kraken::FlowRecorder::addCall(const CallBase &call) {
  const Value *called = call.getCalledOperand()->stripPointerCastsAndAliases();
  if (const auto *callee = dyn_cast<Function>(called)) {
    const int64_t count = std::min<int64_t>(call.arg_size(), firstVariable - 1);
    const int64_t named = callee->arg_empty() ? count : static_cast<int64_t>(callee->arg_size());
    for (int64_t i = 0; !callee->isIntrinsic() && i < std::min(count, named); i++)
      trace(call.getArgOperand(i), {{unit.symbolOf(*callee), i + 1}});
    return;
  }
  if (call.isInlineAsm())
    return;
  // Clang gives the address of a virtual method this name.
  const auto *load = dyn_cast<LoadInst>(called);
  const auto *entry = load ? dyn_cast<GetElementPtrInst>(load->getPointerOperand()) : nullptr;
  int64_t slot = 0;
  const bool isVirtual =
      entry && hasPrefix(entry->getName(), "vfn") && isConstant(entry->getOperand(1), slot);
  const Holder pointer = isVirtual ? virtualSlot(unit, call.getFunctionType(), slot)
                                   : Holder{self, watch({called}, block)};
  unit.indirectCalls.add({block, pointer.symbol, pointer.position});
}

void kraken::FlowRecorder::emit(const Way &way, Holder from) {
  if (way.to.symbol >= 0)
    unit.flows.add(
        {block, way.to.symbol, way.to.position, from.symbol, from.position, way.passage, way.mask});
}

void kraken::FlowRecorder::trace(const Value *value, Way way) {
  int64_t number = 0;
  const Value *bare = isa<Constant>(value) ? value->stripPointerCastsAndAliases() : value;
  if (++way.depth > deepestExpression) {
    emit(way, unknownHolder);
    return;
  }
  if (isConstant(value, number)) {
    emit(way, {FromConstant, number});
  } else if (const auto *function = dyn_cast<Function>(bare)) {
    emit(way, {unit.symbolOf(*function), ownAddress});
  } else if (isa<Constant>(value) || isa<AllocaInst>(value)) {
    emit(way.through(Changed), {FromConstant, 1});
  } else if (const auto *parameter = dyn_cast<Argument>(value)) {
    emit(way, {self, std::min<int64_t>(parameter->getArgNo() + 1, firstVariable - 1)});
  } else if (const auto *load = dyn_cast<LoadInst>(value)) {
    traceLoad(*load, way);
  } else if (const auto *call = dyn_cast<CallBase>(value)) {
    traceCall(*call, way);
  } else if (const auto *operation = dyn_cast<BinaryOperator>(value)) {
    traceArithmetic(*operation, way);
  } else if (isa<PtrToIntInst>(value)) {
    emit(way, {FromAddress, 0});
  } else if (isa<CastInst>(value) || isa<GetElementPtrInst>(value)) {
    trace(cast<Instruction>(value)->getOperand(0),
          isa<CastInst>(value) ? way : way.through(Changed));
  } else if (const auto *comparison = dyn_cast<CmpInst>(value)) {
    const bool hasConstant = isConstant(comparison->getOperand(1), number);
    const bool isTruth = hasConstant && !number && comparison->getPredicate() == CmpInst::ICMP_NE;
    trace(comparison->getOperand(0), isTruth ? way : way.through(Changed));
    if (!hasConstant)
      trace(comparison->getOperand(1), way.through(Changed));
  } else if (isa<PHINode>(value) || isa<SelectInst>(value)) {
    for (const Value *choice : drop_begin(cast<User>(value)->operands(), isa<SelectInst>(value)))
      trace(choice, way);
  } else {
    emit(way, unknownHolder);
  }
}

void kraken::FlowRecorder::traceLoad(const LoadInst &load, Way way) {
  const Value *address = load.getPointerOperand();
  const Holder from = holderAt(address);
  const auto *table = dyn_cast<GlobalVariable>(getUnderlyingObject(address));
  if (from.symbol >= 0) {
    emit(way, from);
  } else if (load.getType()->isIntegerTy(64) && holdsPointer(*getUnderlyingObject(address))) {
    emit(way, {FromAddress, 0});
  } else if (table && load.getType()->isPointerTy() && mayLeadToCode(*table)) {
    emit(way, {unit.symbolOf(*table), 0});
    emit(way, unknownHolder); // The index is not known.
  } else {
    trace(address, way.through(ReadThrough));
  }
}

void kraken::FlowRecorder::traceCall(const CallBase &call, Way way) {
  const Value *called = call.getCalledOperand()->stripPointerCastsAndAliases();
  const auto *callee = dyn_cast<Function>(called);
  if (callee && callee->getIntrinsicID() == Intrinsic::expect) {
    trace(call.getArgOperand(0), way);
  } else if (callee && onlyReadsBytes(callee->getName())) {
    for (const Value *argument : call.args())
      if (argument->getType()->isPointerTy() && !isa<Constant>(argument))
        trace(argument, way.through(ReadThrough));
  } else if (callee) {
    emit(way, {unit.symbolOf(*callee), 0});
  } else {
    // The pointer's name may say what it is for, as `zalloc` does.
    const auto *load = dyn_cast<LoadInst>(called);
    const StringRef name = load ? load->getPointerOperand()->getName() : "";
    emit(way, {unit.symbols.numberOf("*" + name.rtrim("0123456789").str()), 0});
  }
}

// A sum is taken to vary, because most are counters or offsets.
void kraken::FlowRecorder::traceArithmetic(const BinaryOperator &operation, Way way) {
  int64_t number = 0;
  const bool isSwapped = isConstant(operation.getOperand(0), number);
  const bool hasConstant = isSwapped || isConstant(operation.getOperand(1), number);
  const Value *other = operation.getOperand(isSwapped);
  const auto code = operation.getOpcode();
  if (code == Instruction::And && hasConstant) {
    way.mask &= way.passage == Copied ? number : -1;
    trace(other, way);
  } else if (code == Instruction::Or || code == Instruction::And) {
    for (const Value *operand : operation.operands())
      trace(operand, code == Instruction::Or ? way : way.through(Changed));
  } else if (hasConstant && (operation.isShift() || code == Instruction::Xor)) {
    trace(other, way.through(Changed));
  } else {
    const bool isHash = code == Instruction::Mul && static_cast<uint64_t>(number) % 2 &&
                        static_cast<uint64_t>(number) >= leastHashFactor;
    emit(way, {isHash || code == Instruction::Xor ? FromMixing : FromUnknown, 0});
  }
}
