#include "calc.h"

#include <cstring>
#include <sstream>
#include <stdexcept>

namespace calc {

void Program::parse(const std::string &source) {
  std::istringstream stream(source);
  for (std::string word; stream >> word;) {
    bool is_number = word.size() < 4 && word.find_first_not_of("0123456789") == word.npos;
    if (!is_number && word != "+" && word != "%" && word[0] != '#')
      throw std::invalid_argument(word);
    words_.push_back(word);
  }
}

int Program::evaluate() const {
  std::vector<int> stack;
  for (const std::string &word : words_) {
    if (word[0] == '#')
      continue;
    if (word != "+" && word != "%") {
      stack.push_back(std::stoi(word));
      continue;
    }
    int right = stack.at(stack.size() - 1), &left = stack.at(stack.size() - 2);
    left = word == "+" ? (left + right) % 1000 : left % right; // Planted: it may be zero.
    stack.pop_back();
  }
  return stack.at(0);
}

std::string Program::describe(bool with_positions) const {
  std::string text;
  for (size_t i = 0; i < words_.size(); i++) {
    if (with_positions) {
      char label[24];
      strcpy(label, words_[i].c_str()); // Planted: a comment may be longer.
      text += std::to_string(i) + ":" + label + " ";
    } else {
      text += words_[i] + " ";
    }
  }
  return text;
}

int count_brackets(std::istream &stream) {
  struct {
    char open[12], spare[20]; // In the fast build, the overflow must not cause other crashes.
  } stack;
  int depth = 0, pairs = 0;
  for (char c; stream.get(c);) {
    if ((c == '(' || c == '[') && depth < 32)
      stack.open[depth++] = c; // Planted: the limit is too high.
    else if (depth && c == (stack.open[depth - 1] == '(' ? ')' : ']'))
      depth--, pairs++;
  }
  return pairs;
}

} // namespace calc
