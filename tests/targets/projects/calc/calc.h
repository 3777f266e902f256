// A calculator for postfix programs. Three of its functions have a planted bug.
#pragma once
#include <istream>
#include <string>
#include <vector>

namespace calc {

class Program {
public:
  // Throws std::invalid_argument if a word is unknown.
  void parse(const std::string &source);
  // Throws std::out_of_range if the stack runs out.
  int evaluate() const;
  std::string describe(bool with_positions = false) const;

private:
  std::vector<std::string> words_;
};

int count_brackets(std::istream &stream);

} // namespace calc
