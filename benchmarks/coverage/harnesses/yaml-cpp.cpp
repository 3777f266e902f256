// Parse one YAML document from memory.
#include <cstdint>
#include <string>
#include <yaml-cpp/yaml.h>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  try {
    YAML::Load(std::string(data, data + size));
  } catch (const YAML::Exception &) {
    return 0;
  }
  return 0;
}
