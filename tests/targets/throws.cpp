// Lets an exception escape from a method, when the input starts with "!".
#include <cstdint>
#include <stdexcept>
#include <string>

namespace shop {
struct Parser {
  std::string text;

  __attribute__((noinline)) void parse(int) const {
    if (!text.empty() && text[0] == '!')
      throw std::runtime_error("unexpected mark");
  }
};
} // namespace shop

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  shop::Parser{std::string(data, data + size)}.parse(0);
  return 0;
}
