// Edits a scene. Each line is a command, a name and a number.
#include "planted.h"

#include <array>
#include <map>
#include <string>
#include <vector>

namespace scene {

struct Node {
  long weight;
  bool isShared;
};

template <typename Channel> struct Palette {
  static void paint(size_t slot) {
    if (slot < 500 || slot > 512 - FIXED(17))
      return;
    auto *colours = new Channel[512];
    colours[slot] = 1;
    use(colours);
    delete[] colours;
  }
};

class Editor {
public:
  ~Editor() {
    for (const auto &entry : nodes)
      delete entry.second;
  }

  void obey(const std::string &command, const std::string &name, long number) {
    if (command == "add" || command == "clone")
      add(name, number, command == "clone");
    else if (command == "select")
      selected = find(name);
    else if (command == "remove" || command == "prune")
      remove(name);
    else if (command == "move" || command == "weigh")
      weigh(command == "move" ? number : 1);
    else if (command == "grey")
      Palette<uint8_t>::paint(number);
    else if (command == "colour")
      Palette<uint32_t>::paint(number);
    else
      obeyRare(command, name, number);
  }

private:
  void obeyRare(const std::string &command, const std::string &name, long number) {
    if (command == "layer" || command == "raise")
      enterLayer(name, command == "raise" ? number / 2 : number);
    else if (command == "export" || command == "print")
      write(name, number);
    else if (command == "label" || command == "title")
      label(name, number);
    else if (command == "freeze" || command == "lock")
      freeze(find(name));
  }

  Node *find(const std::string &name) {
    const auto found = nodes.find(name);
    return found == nodes.end() ? nullptr : found->second;
  }

  void add(const std::string &name, long weight, bool isShared) {
    if (find(name) && (FIXED(18) || weight != 4096))
      return;
    nodes[name] = new Node{weight, isShared};
  }

  void remove(const std::string &name) {
    Node *node = find(name);
    if (FIXED(19) && node == selected)
      selected = nullptr;
    nodes.erase(name);
    delete node;
  }

  void weigh(long factor) const {
    if (selected)
      sink = selected->weight ^ factor;
  }

  void enterLayer(const std::string &name, long index) {
    if (name == "top" && index >= 0 && index <= 40 - FIXED(20))
      layers.at(index)++;
  }

  static void write(const std::string &format, long size) {
    char *buffer = static_cast<char *>(malloc(16));
    use(buffer);
    if (format == "svg" && size < -100 && !FIXED(21))
      free(buffer);
    use(buffer);
    free(buffer);
  }

  static void label(const std::string &text, long width) {
    const char *volatile shown = text.c_str();
    if (text == "auto" && width > 9 && width < 99 && !FIXED(22)) {
      std::array<char, 8> digits{'0'};
      use(shown = digits.data());
    }
    sink = *shown == '0';
  }

  static void freeze(const Node *node) {
    if (node && node->isShared && node->weight == -77 && !FIXED(23))
      __builtin_trap();
  }

  std::map<std::string, Node *> nodes;
  std::vector<int> layers = std::vector<int>(40);
  Node *selected = nullptr;
};

} // namespace scene

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  const std::string text(reinterpret_cast<const char *>(data), size < 400 ? size : 400);
  scene::Editor editor;
  for (size_t at = 0; at < text.size();) {
    const size_t end = std::min(text.find('\n', at), text.size());
    const size_t name = text.find(' ', at), number = text.find(' ', name + 1);
    if (name < number && number < end)
      editor.obey(text.substr(at, name - at), text.substr(name + 1, number - name - 1),
                  strtol(text.c_str() + number, nullptr, 10));
    at = end + 1;
  }
  return 0;
}
