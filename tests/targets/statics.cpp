// What a C++ program keeps outside main(): static objects, local statics, streams and exceptions.
#include <iostream>
#include <map>
#include <stdexcept>
#include <string>

namespace {

struct Registry {
  std::map<std::string, int> counts;
  ~Registry() {
    for (const auto &entry : counts)
      std::cout << entry.first << (entry.second > 1 ? " again\n" : "\n");
  }
} registry;

int calls() {
  static thread_local std::string marks;
  marks += '.';
  return static_cast<int>(marks.size());
}

} // namespace

int main() {
  try {
    for (std::string word; std::cin >> word;) {
      registry.counts[word] += calls();
      if (word == "throw")
        throw std::runtime_error(word);
    }
  } catch (const std::exception &error) {
    std::cerr << error.what();
    return 1;
  }
}
