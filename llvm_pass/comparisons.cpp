// This file reports calls such as memcmp() to the engine, beside the integer comparisons that clang
// reports.
#include "passes.h"

#include "llvm/ADT/StringSwitch.h"
#include "llvm/IR/InstIterator.h"

using namespace llvm;

namespace {

// These are the values of `enum kraken_bytes_kind` in executor/runtime/abi.h.
enum Kind : uint8_t { Memory, String, MemorySearch, StringSearch };

// A shape says which arguments hold the operands. The first buffer is always argument 0.
struct Shape {
  Kind kind;
  unsigned arity; // 0 for a function that is no comparison
  unsigned second, firstLimit, secondLimit;
};

constexpr unsigned unlimited = ~0U;

Shape shapeOf(StringRef name) {
  const Shape memory = {Memory, 3, 1, 2, 2};
  const Shape string = {String, 2, 1, unlimited, unlimited};
  const Shape prefix = {String, 3, 1, 2, 2};
  const Shape search = {StringSearch, 2, 1, unlimited, unlimited};
  return StringSwitch<Shape>(name)
      .Case("memcmp", memory)
      .Case("bcmp", memory)
      .Case("strcmp", string)
      .Case("strcasecmp", string)
      .Case("strncmp", prefix)
      .Case("strncasecmp", prefix)
      .Case("strstr", search)
      .Case("strcasestr", search)
      .Case("memmem", {MemorySearch, 4, 2, 1, 3})
      .Default({Memory, 0, 0, 0, 0});
}

// A program may have a function of its own under one of these names.
bool fits(const CallBase &call, const Shape &shape) {
  const auto isPointer = [&](unsigned i) {
    return call.getArgOperand(i)->getType()->isPointerTy();
  };
  const auto isLimit = [&](unsigned i) {
    return i == unlimited || call.getArgOperand(i)->getType()->isIntegerTy();
  };
  return shape.arity != 0 && call.arg_size() == shape.arity && isPointer(0) &&
         isPointer(shape.second) && isLimit(shape.firstLimit) && isLimit(shape.secondLimit);
}

void trace(CallBase &call, const Shape &shape) {
  IRBuilder<> builder(&call);
  Type *pointer = kraken::pointerType(call.getContext());
  Type *size = builder.getInt64Ty();
  const auto buffer = [&](unsigned i) {
    return builder.CreatePointerCast(call.getArgOperand(i), pointer);
  };
  const auto limit = [&](unsigned i) -> Value * {
    return i == unlimited ? builder.getInt64(UINT64_MAX)
                          : builder.CreateZExtOrTrunc(call.getArgOperand(i), size);
  };
  const FunctionCallee hook =
      call.getModule()->getOrInsertFunction("__kraken_trace_bytes", builder.getVoidTy(), pointer,
                                            size, pointer, size, builder.getInt32Ty());
  builder.CreateCall(hook, {buffer(0), limit(shape.firstLimit), buffer(shape.second),
                            limit(shape.secondLimit), builder.getInt32(shape.kind)});
}

// -fno-builtin-memcmp gives a function this attribute, and each call of memcmp() `nobuiltin`. The
// first keeps other comparisons from being merged into a memcmp(); the second keeps the call.
constexpr const char *noBuiltinMemcmp = "no-builtin-memcmp";
// This is set beside each of those that we add, so that the user's own are not removed.
constexpr const char *addedByUs = "kraken-keeps-memcmp";

bool isExpandable(const CallBase &call) {
  const Function *callee = call.getCalledFunction();
  return callee && !call.isNoBuiltin() &&
         (callee->getName() == "memcmp" || callee->getName() == "bcmp");
}

} // namespace

// From LLVM 23 on, the optimiser's last stage replaces a memcmp() of constant length with loads,
// before the call can be traced. That is forbidden for this stage only. Passing -fno-builtin-memcmp
// would also forbid constant folding and the back end's expansion, and so slow the target.
void kraken::keepMemcmpCalls(Module &module) {
  for (Function &function : module) {
    if (!isInstrumentable(function))
      continue;
    if (!function.hasFnAttribute(noBuiltinMemcmp)) {
      function.addFnAttr(noBuiltinMemcmp);
      function.addFnAttr(addedByUs);
    }
    for (Instruction &instruction : instructions(function)) {
      auto *call = dyn_cast<CallBase>(&instruction);
      if (call && isExpandable(*call)) {
        call->addFnAttr(Attribute::NoBuiltin);
        call->addFnAttr(Attribute::get(module.getContext(), addedByUs));
      }
    }
  }
}

// This must run before the sanitizers, which add `nobuiltin` themselves and need it to stay.
void kraken::allowMemcmpExpansion(Module &module) {
  for (Function &function : module) {
    if (function.hasFnAttribute(addedByUs)) {
      function.removeFnAttr(noBuiltinMemcmp);
      function.removeFnAttr(addedByUs);
    }
    for (Instruction &instruction : instructions(function)) {
      auto *call = dyn_cast<CallBase>(&instruction);
      if (call && call->getAttributes().hasFnAttr(addedByUs)) {
        call->removeFnAttr(Attribute::NoBuiltin);
        call->removeAttributeAtIndex(AttributeList::FunctionIndex, addedByUs);
      }
    }
  }
}

void kraken::traceLibraryComparisons(Module &module) {
  for (Function &function : module) {
    if (!isInstrumentable(function))
      continue;
    for (Instruction &instruction : instructions(function)) {
      auto *call = dyn_cast<CallBase>(&instruction);
      if (!call || !call->getCalledFunction())
        continue;
      const Shape shape = shapeOf(call->getCalledFunction()->getName());
      if (fits(*call, shape))
        trace(*call, shape);
    }
  }
}
