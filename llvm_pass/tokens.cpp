// Stores the module's short strings where the engine finds them, as a dictionary.
//
// Every constant string counts, not only the arguments of strcmp: lexers keep their keywords in
// tables.
#include "passes.h"

#include "llvm/Transforms/Utils/ModuleUtils.h"

#include <set>
#include <string>

using namespace llvm;

namespace {

constexpr size_t shortestToken = 2;
constexpr size_t longestToken = 32;

void findStrings(const Constant *value, std::set<std::string> &tokens) {
  if (const auto *array = dyn_cast<ConstantDataArray>(value)) {
    if (!array->isString())
      return;
    const StringRef text = array->getAsString().rtrim('\0');
    if (text.size() >= shortestToken && text.size() <= longestToken)
      tokens.insert(text.str());
  } else if (isa<ConstantAggregate>(value)) {
    for (const Use &part : value->operands())
      findStrings(cast<Constant>(part.get()), tokens);
  }
}

// Clang's own strings, such as the names behind __func__, never occur in an input.
bool isCompilerMade(const GlobalVariable &global) {
  const StringRef name = global.getName();
  return global.hasSection() || kraken::hasPrefix(name, "__func__") ||
         kraken::hasPrefix(name, "__PRETTY_FUNCTION__") ||
         kraken::hasPrefix(name, "__FUNCTION__") || kraken::hasPrefix(name, "_ZTS");
}

} // namespace

void kraken::collectTokens(Module &module) {
  std::set<std::string> tokens;
  for (const GlobalVariable &global : module.globals())
    if (global.hasInitializer() && !isCompilerMade(global))
      findStrings(global.getInitializer(), tokens);
  if (tokens.empty())
    return;

  std::string records;
  for (const std::string &token : tokens)
    records += static_cast<char>(token.size()) + token;
  Constant *data = ConstantDataArray::getString(module.getContext(), records, false);
  auto *table = new GlobalVariable(module, data->getType(), true, GlobalValue::PrivateLinkage, data,
                                   "__kraken_tokens");
  table->setSection("__kraken_tokens");
  table->setAlignment(Align(1));
  appendToUsed(module, {table});
}
