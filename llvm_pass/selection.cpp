// This file leaves functions uninstrumented, by the user's allow and deny lists.
//
// A line is `fun:PATTERN`, `src:PATTERN`, or a bare pattern for a file. A list names a function if
// any line does. Clang's own lists need a `*` for the kind that they do not limit, so a lone `*`
// counts only in a list that has nothing else.
#include "passes.h"

#include "llvm/Demangle/Demangle.h"
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/Support/FileSystem.h"

#include <cstdlib>
#include <fnmatch.h>
#include <fstream>
#include <string>
#include <vector>

using namespace llvm;

namespace {

using Strings = std::vector<std::string>;

bool anyMatches(const Strings &patterns, const Strings &texts) {
  return any_of(patterns, [&](const std::string &pattern) {
    return any_of(texts, [&](const std::string &text) {
      return fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
    });
  });
}

Strings filesOf(const Function &function) {
  Strings files = {function.getParent()->getSourceFileName()};
  if (const DISubprogram *source = function.getSubprogram())
    files.push_back(source->getFilename().str());
  for (std::string &file : files) {
    SmallString<256> path(file);
    if (!sys::fs::real_path(file, path))
      file = path.str().str();
  }
  return files;
}

// This is an allow list or a deny list, read from the file that an environment variable names.
class List {
public:
  explicit List(const char *variable) {
    const char *path = getenv(variable);
    std::ifstream file(path ? path : "");
    for (std::string line; std::getline(file, line);)
      add(StringRef(line).ltrim("\xef\xbb\xbf").split('#').first.trim());
  }

  bool isEmpty() const { return !hasStar && functions.empty() && files.empty(); }

  bool namesByName(const Function &function) const {
    const std::string whole = demangle(function.getName().str());
    return anyMatches(functions, {function.getName().str(), whole.substr(0, whole.find('('))});
  }

  bool names(const Function &function) const {
    if (functions.empty() && files.empty())
      return hasStar;
    return namesByName(function) || anyMatches(files, filesOf(function));
  }

private:
  void add(StringRef line) {
    const bool isFunction = line.consume_front("fun:") || line.consume_front("function:");
    if (!isFunction && !line.consume_front("src:"))
      line.consume_front("source:");
    line = line.trim();
    if (line == "*")
      hasStar = true;
    else if (isFunction)
      functions.push_back(line.str());
    else if (!line.empty() && line.front() != '[')
      files.push_back("*/" + (line.consume_front("./"), line.ltrim('/').str()));
  }

  bool hasStar = false;
  Strings functions, files;
};

} // namespace

void kraken::selectFunctions(Module &module) {
  const List allowed("KRAKEN_ALLOWLIST");
  const List denied("KRAKEN_DENYLIST");
  if (allowed.isEmpty() && denied.isEmpty())
    return;
  for (Function &function : module) {
    if (function.isDeclaration())
      continue;
    if (denied.names(function) || !(allowed.isEmpty() || allowed.names(function)))
      function.addFnAttr(Attribute::NoSanitizeCoverage);
    // Inlined code would be treated as its caller's.
    if ((denied.namesByName(function) || allowed.namesByName(function)) &&
        !function.hasFnAttribute(Attribute::AlwaysInline))
      function.addFnAttr(Attribute::NoInline);
  }
}
