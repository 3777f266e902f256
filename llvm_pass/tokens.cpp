// This file stores the module's short strings where the engine finds them, as a dictionary.
//
// Every constant string counts, not only the arguments of strcmp: lexers keep their keywords in
// tables. Long strings are kept too, in pieces, for the words in them. The order is the source's,
// since the engine tries the neighbours of a token that has led to a find.
#include "passes.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"

#include <string>

using namespace llvm;

namespace {

constexpr size_t shortestToken = 2;
constexpr size_t longestToken = 32;
constexpr size_t longestPiece = 255;
constexpr size_t longestString = 4096;

bool isText(StringRef text) {
  return all_of(text, [](char c) { return isPrint(c) || isSpace(c); });
}

// This returns what __FILE__ may stand for in the module.
StringSet<> sourceFiles(const Module &module) {
  StringSet<> files{module.getSourceFileName()};
  for (const Function &function : module)
    if (const DISubprogram *source = function.getSubprogram()) {
      files.insert(source->getFilename());
      files.insert(kraken::pathOf(source));
    }
  return files;
}

void findStrings(const Constant *value, const StringSet<> &files, SetVector<StringRef> &tokens) {
  if (const auto *array = dyn_cast<ConstantDataArray>(value)) {
    if (!array->isString())
      return;
    const StringRef text = array->getAsString().rtrim('\0');
    if (text.size() > longestString || (text.size() > longestToken && !isText(text)))
      return;
    // A source file's path, alone or before a line number, would make the search depend on the
    // folder of the build.
    if (files.contains(text.split(':').first))
      return;
    for (size_t at = 0; at + shortestToken <= text.size(); at += longestPiece)
      tokens.insert(text.substr(at, longestPiece));
  } else if (isa<ConstantAggregate>(value)) {
    for (const Use &part : value->operands())
      findStrings(cast<Constant>(part.get()), files, tokens);
  }
}

// Clang's own strings, such as the names behind __func__, never occur in an input. UBSan keeps its
// file names in ".src", and its names of types in globals that have no name.
bool isCompilerMade(const GlobalVariable &global) {
  const StringRef name = global.getName();
  return global.hasSection() || name.empty() || kraken::hasPrefix(name, ".src") ||
         kraken::hasPrefix(name, "__func__") || kraken::hasPrefix(name, "__PRETTY_FUNCTION__") ||
         kraken::hasPrefix(name, "__FUNCTION__") || kraken::hasPrefix(name, "_ZTS");
}

} // namespace

void kraken::collectTokens(Module &module) {
  const StringSet<> files = sourceFiles(module);
  SetVector<StringRef> tokens;
  for (const GlobalVariable &global : module.globals())
    if (global.hasInitializer() && !isCompilerMade(global))
      findStrings(global.getInitializer(), files, tokens);
  if (tokens.empty())
    return;

  std::string records;
  for (const StringRef token : tokens)
    records += static_cast<char>(token.size()) + token.str();
  Constant *data = ConstantDataArray::getString(module.getContext(), records, false);
  auto *table = new GlobalVariable(module, data->getType(), true, GlobalValue::PrivateLinkage, data,
                                   "__kraken_tokens");
  table->setSection("__kraken_tokens");
  table->setAlignment(Align(1));
  appendToUsed(module, {table});
}
